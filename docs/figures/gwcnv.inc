GWCNV's experiments, on real noise
----------------------------------

The paper planted deletions in 2,888 melanoma samples, which are not public. Here 2,888 samples, two
thirds of them cases, are made from the real chromosome 21 of ``brge126``: each has one real
sample's BAF and shared LRR components, and that sample's remaining noise, moved along the
chromosome and rescaled to each marker's spread. Deletions have an allele frequency of 0.05 in
controls, and each lost copy multiplies the odds by the relative risk (RR): ten have 3 to 58
markers, and 66 have 3 to 5. *Paper's shifts* move LRR by -1 and -5 and leave BAF alone; *realistic*
ones are those of ``simulate.plant``, -0.45 for one copy.

Three methods are compared: the default; GWCNV; and Fisher's test on calls under PennCNV's model.
The last two get each sample's median and SD from before the planting, since a whole genome's would
not feel it. The measured column is the default's; *true copies* is its test without any noise.
As in the paper, 0 and 1 copies are tested apart, and each marker of a deletion counts as one test;
a marker that cannot be tested counts as p = 1. The default's power should reach GWCNV's less two
standard errors of their difference over loci.
It does not for 0 copies at the paper's shifts, and neither does the test on the true copies: GWCNV
gives one-copy carriers some probability of 0 copies, so its test draws on their signal too.
``python -m benchmarks.bench_gwcnv SHARED FILE.png`` draws the QQ plots and ROC curves.

.. list-table::
   :header-rows: 1
   :widths: 60 20 20

   * - Figure
     - Measured
     - Target
   * - Permuted status: -log10 p where 1 is expected (GWCNV 1.01, Fisher 0.751)
     - 0.91
     -
   * - Permuted status: -log10 p where 2 is expected (GWCNV 1.99, Fisher 1.48)
     - 2.01
     -
   * - Permuted status: -log10 p where 3 is expected (GWCNV 3, Fisher 2.24)
     - 3.02
     -
   * - paper's shifts: GWCNV's probability of 0 copies that lies in one-copy samples
     - 58.7 %
     -
   * - paper's shifts, RR 3.0: chi-square against true copies
     - 0.982
     - ≥ 0.9
   * - paper's shifts, RR 3.0, 0 copies: power at 0.001 (GWCNV 0.883, Fisher 0, true copies 0.663)
     - 0.663
     - ≥ 0.765 **missed**
   * - paper's shifts, RR 3.0, 0 copies: mean -log10 p, small deletions (GWCNV 6.19, Fisher 0.673, true copies 3.08)
     - 2.95
     -
   * - paper's shifts, RR 3.0, 0 copies: mean -log10 p, large deletions (GWCNV 5.85, Fisher 3.41, true copies 3.15)
     - 3.1
     -
   * - paper's shifts, RR 3.0, 1 copy: power at 0.001 (GWCNV 0.97, Fisher 0.773, true copies 1)
     - 1
     - ≥ 0.951
   * - paper's shifts, RR 3.0, 1 copy: mean -log10 p, small deletions (GWCNV 11.2, Fisher 11, true copies 17.7)
     - 17.5
     -
   * - paper's shifts, RR 3.0, 1 copy: mean -log10 p, large deletions (GWCNV 13.7, Fisher 21.4, true copies 20.3)
     - 20.1
     -
   * - paper's shifts, RR 1.8: chi-square against true copies
     - 0.982
     - ≥ 0.9
   * - paper's shifts, RR 1.8, 0 copies: power at 0.001 (GWCNV 0.337, Fisher 0, true copies 0)
     - 0.0152
     - ≥ 0.265 **missed**
   * - paper's shifts, RR 1.8, 0 copies: mean -log10 p, small deletions (GWCNV 2.8, Fisher 0.0406, true copies 0.738)
     - 0.692
     -
   * - paper's shifts, RR 1.8, 0 copies: mean -log10 p, large deletions (GWCNV 2, Fisher 0.721, true copies 0.774)
     - 0.793
     -
   * - paper's shifts, RR 1.8, 0 copies: area under the ROC curve (GWCNV 0.959, Fisher 0.633)
     - 0.998
     -
   * - paper's shifts, RR 1.8, 1 copy: power at 0.001 (GWCNV 0.598, Fisher 0.314, true copies 0.955)
     - 0.958
     - ≥ 0.52
   * - paper's shifts, RR 1.8, 1 copy: mean -log10 p, small deletions (GWCNV 3.59, Fisher 3.54, true copies 6.2)
     - 6.39
     -
   * - paper's shifts, RR 1.8, 1 copy: mean -log10 p, large deletions (GWCNV 4.58, Fisher 6.26, true copies 6.35)
     - 6.26
     -
   * - paper's shifts, RR 1.8, 1 copy: area under the ROC curve (GWCNV 0.979, Fisher 0.947)
     - 0.998
     -
   * - paper's shifts, RR 1.5: chi-square against true copies
     - 0.979
     - ≥ 0.9
   * - paper's shifts, RR 1.5, 0 copies: power at 0.001 (GWCNV 0.072, Fisher 0, true copies 0)
     - 0
     - ≥ 0.0271 **missed**
   * - paper's shifts, RR 1.5, 0 copies: mean -log10 p, small deletions (GWCNV 1.42, Fisher 0.18, true copies 0.919)
     - 0.918
     -
   * - paper's shifts, RR 1.5, 0 copies: mean -log10 p, large deletions (GWCNV 1.37, Fisher 0.533, true copies 0.603)
     - 0.599
     -
   * - paper's shifts, RR 1.5, 1 copy: power at 0.001 (GWCNV 0.182, Fisher 0.0833, true copies 0.42)
     - 0.409
     - ≥ 0.0903
   * - paper's shifts, RR 1.5, 1 copy: mean -log10 p, small deletions (GWCNV 1.71, Fisher 1.56, true copies 2.43)
     - 2.48
     -
   * - paper's shifts, RR 1.5, 1 copy: mean -log10 p, large deletions (GWCNV 3.24, Fisher 4.16, true copies 4.37)
     - 4.47
     -
   * - paper's shifts, RR 1.2: chi-square against true copies
     - 0.994
     - ≥ 0.9
   * - paper's shifts, RR 1.2, 0 copies: power at 0.001 (GWCNV 0.00379, Fisher 0, true copies 0)
     - 0
     - ≥ 0
   * - paper's shifts, RR 1.2, 0 copies: mean -log10 p, small deletions (GWCNV 0.608, Fisher 0.0661, true copies 0.338)
     - 0.352
     -
   * - paper's shifts, RR 1.2, 0 copies: mean -log10 p, large deletions (GWCNV 0.595, Fisher 0.368, true copies 0.449)
     - 0.465
     -
   * - paper's shifts, RR 1.2, 1 copy: power at 0.001 (GWCNV 0.0114, Fisher 0, true copies 0.0265)
     - 0.0265
     - ≥ 0
   * - paper's shifts, RR 1.2, 1 copy: mean -log10 p, small deletions (GWCNV 0.556, Fisher 0.611, true copies 0.665)
     - 0.671
     -
   * - paper's shifts, RR 1.2, 1 copy: mean -log10 p, large deletions (GWCNV 0.758, Fisher 0.782, true copies 0.819)
     - 0.861
     -
   * - realistic shifts, RR 3.0: chi-square against true copies
     - 0.98
     - ≥ 0.9
   * - realistic shifts, RR 3.0, 0 copies: power at 0.001 (GWCNV 0.402, Fisher 0.689, true copies 0.769)
     - 0.758
     - ≥ 0.307
   * - realistic shifts, RR 3.0, 0 copies: mean -log10 p, small deletions (GWCNV 3.14, Fisher 4.28, true copies 3.82)
     - 3.88
     -
   * - realistic shifts, RR 3.0, 0 copies: mean -log10 p, large deletions (GWCNV 2.87, Fisher 4.61, true copies 3.83)
     - 3.83
     -
   * - realistic shifts, RR 3.0, 1 copy: power at 0.001 (GWCNV 0.981, Fisher 0.633, true copies 1)
     - 1
     - ≥ 0.965
   * - realistic shifts, RR 3.0, 1 copy: mean -log10 p, small deletions (GWCNV 14.9, Fisher 13.5, true copies 19)
     - 18.6
     -
   * - realistic shifts, RR 3.0, 1 copy: mean -log10 p, large deletions (GWCNV 15.8, Fisher 21.8, true copies 19.8)
     - 19.1
     -
   * - realistic shifts, RR 1.8: chi-square against true copies
     - 0.985
     - ≥ 0.9
   * - realistic shifts, RR 1.8, 0 copies: power at 0.001 (GWCNV 0, Fisher 0, true copies 0)
     - 0
     - ≥ 0
   * - realistic shifts, RR 1.8, 0 copies: mean -log10 p, small deletions (GWCNV 1.19, Fisher 0.985, true copies 1.06)
     - 1.05
     -
   * - realistic shifts, RR 1.8, 0 copies: mean -log10 p, large deletions (GWCNV 0.822, Fisher 0.857, true copies 0.905)
     - 0.92
     -
   * - realistic shifts, RR 1.8, 0 copies: area under the ROC curve (GWCNV 0.822, Fisher 0.945)
     - 0.996
     -
   * - realistic shifts, RR 1.8, 1 copy: power at 0.001 (GWCNV 0.822, Fisher 0.33, true copies 0.962)
     - 0.947
     - ≥ 0.769
   * - realistic shifts, RR 1.8, 1 copy: mean -log10 p, small deletions (GWCNV 3.99, Fisher 3.6, true copies 5.29)
     - 5.13
     -
   * - realistic shifts, RR 1.8, 1 copy: mean -log10 p, large deletions (GWCNV 3.99, Fisher 4.83, true copies 4.91)
     - 4.98
     -
   * - realistic shifts, RR 1.8, 1 copy: area under the ROC curve (GWCNV 0.991, Fisher 0.921)
     - 0.998
     -
   * - realistic shifts, RR 1.5: chi-square against true copies
     - 0.98
     - ≥ 0.9
   * - realistic shifts, RR 1.5, 0 copies: power at 0.001 (GWCNV 0, Fisher 0, true copies 0)
     - 0
     - ≥ 0
   * - realistic shifts, RR 1.5, 0 copies: mean -log10 p, small deletions (GWCNV 0.734, Fisher 0.494, true copies 0.565)
     - 0.532
     -
   * - realistic shifts, RR 1.5, 0 copies: mean -log10 p, large deletions (GWCNV 0.713, Fisher 0.917, true copies 0.939)
     - 0.924
     -
   * - realistic shifts, RR 1.5, 1 copy: power at 0.001 (GWCNV 0.307, Fisher 0.17, true copies 0.489)
     - 0.47
     - ≥ 0.23
   * - realistic shifts, RR 1.5, 1 copy: mean -log10 p, small deletions (GWCNV 1.79, Fisher 0.944, true copies 2.45)
     - 2.43
     -
   * - realistic shifts, RR 1.5, 1 copy: mean -log10 p, large deletions (GWCNV 1.97, Fisher 2.35, true copies 2.36)
     - 2.37
     -
   * - realistic shifts, RR 1.2: chi-square against true copies
     - 0.968
     - ≥ 0.9
   * - realistic shifts, RR 1.2, 0 copies: power at 0.001 (GWCNV 0, Fisher 0, true copies 0)
     - 0
     - ≥ 0
   * - realistic shifts, RR 1.2, 0 copies: mean -log10 p, small deletions (GWCNV 0.485, Fisher 0.242, true copies 0.262)
     - 0.206
     -
   * - realistic shifts, RR 1.2, 0 copies: mean -log10 p, large deletions (GWCNV 0.247, Fisher 0.176, true copies 0.179)
     - 0.188
     -
   * - realistic shifts, RR 1.2, 1 copy: power at 0.001 (GWCNV 0.00379, Fisher 0, true copies 0)
     - 0.0114
     - ≥ 0
   * - realistic shifts, RR 1.2, 1 copy: mean -log10 p, small deletions (GWCNV 1.18, Fisher 1.23, true copies 1.51)
     - 1.47
     -
   * - realistic shifts, RR 1.2, 1 copy: mean -log10 p, large deletions (GWCNV 1.17, Fisher 1.19, true copies 1.24)
     - 1.3
     -
