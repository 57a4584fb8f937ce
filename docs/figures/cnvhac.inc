CNVhac and Affymetrix arrays
----------------------------

**Hybridization.** On two yeast tiling arrays the model is fitted to alternate blocks of 500 probes;
r is of log intensities in the other blocks. On a U95Av2 array nothing is fitted: r is between log
intensity and the affinity under Zhang's published energies, within a probeset, averaged over the
brightest 2,491 sets.

**Chromosome X.** Each locus of each of 47 SNP 6.0 arrays is classed as one copy or two by its
``raw_cn``. Pseudoautosomal regions are left out. The paper also leaves out known CNVs and segmental
duplications; for want of a list on X they stay in here. Sex is withheld, and each of eight folds is
scaled by a fit to the other seven. Variances are taken after scaling females to a median of 2 and
males to 1. On 59 other arrays the paper reports an AUC of 0.9684 (CRMAv2 0.9603, cn.FARMS 0.9627),
and variances of 0.1112 and 0.0289 (CRMAv2 0.1225 and 0.0336, cn.FARMS 0.2118 and 0.2597).

**A common deletion.** 180 SNP 6.0 arrays of 60 trios cover the first 5 Mb of chromosome 1.

**Batch dependence.** Every sample is called three times, against fits to three disjoint thirds of
its cohort. The figure is the mean share of its CNVs that all three runs call. In the file's order
the real thirds differ in population, and 5 Mb hold few calls. For six people the paper has 0.61 to
0.88, and 0.43 to 0.64 for Birdsuite.

**Simulated CEL files**: 60 arrays of 40,000 markers, with events of 3 to 60. Recall is of events of
5 or more markers; precision is of all calls; a match covers half of either region. The points of
the curve admit calls by confidence. The ablation puts each allele's plain mean of probes in place
of the physical model. On HapMap the paper has a precision of 0.43 at a recall of 0.12, and 0.40 at
0.39 for Birdsuite; these are not comparable with a simulation. No peer was run.

.. list-table::
   :header-rows: 1
   :widths: 60 20 20

   * - Figure
     - Measured
     - Target
   * - Yeast wt_IP: held-out r
     - 0.792
     - ≥ 0.76
   * - Yeast wt_IP: held-out r of log(mismatch / perfect match)
     - 0.443
     -
   * - Yeast Rpb3_IP: held-out r
     - 0.765
     - ≥ 0.74
   * - Yeast Rpb3_IP: held-out r of log(mismatch / perfect match)
     - 0.451
     -
   * - U95Av2 with published energies: r
     - 0.8
     - ≥ 0.795, ≤ 0.805
   * - chrX, CNVhac: single-locus AUC
     - 0.956
     - ≥ 0.955
   * - chrX, CNVhac: variance in females
     - 0.0863
     -
   * - chrX, CNVhac: variance in males
     - 0.0261
     -
   * - chrX, default: single-locus AUC
     - 0.988
     - ≥ 0.97
   * - chrX, default: variance in females
     - 0.144
     -
   * - chrX, default: variance in males
     - 0.0576
     -
   * - Loss at chr1:1.62-1.66 Mb, CNVhac: carriers
     - 18
     -
   * - Loss at chr1:1.62-1.66 Mb, CNVhac: children without a carrier parent
     - 0
     -
   * - Batch dependence, real, CNVhac, thirds in the file's order
     - 0.155
     -
   * - Batch dependence, real, CNVhac, thirds interleaved
     - 0.435
     -
   * - Loss at chr1:1.62-1.66 Mb, default: carriers
     - 19
     - ≥ 15, ≤ 23
   * - Loss at chr1:1.62-1.66 Mb, default: children without a carrier parent
     - 0
     - ≤ 1
   * - Batch dependence, real, default, thirds in the file's order
     - 0.16
     -
   * - Batch dependence, real, default, thirds interleaved
     - 0.334
     -
   * - Simulated, CNVhac: precision of the calls as they come
     - 0.912
     -
   * - Simulated, CNVhac: their recall
     - 0.81
     -
   * - Simulated, CNVhac: recall at precision 0.99
     - 0.746
     -
   * - Simulated, CNVhac: recall at precision 0.99, without common CNVs
     - 0.823
     -
   * - Simulated, CNVhac: recall at precision 0.95
     - 0.784
     - ≥ 0.9 **missed**
   * - Simulated, CNVhac: recall at precision 0.95, without common CNVs
     - 0.858
     -
   * - Simulated, CNVhac: recall at precision 0.9
     - 0.81
     -
   * - Simulated, CNVhac: recall at precision 0.9, without common CNVs
     - 0.873
     -
   * - Simulated, CNVhac: recall at precision 0.95, from plain means of probes
     - 0.774
     -
   * - Batch dependence, simulated, CNVhac
     - 0.747
     -
   * - Simulated, default: precision of the calls as they come
     - 0.995
     -
   * - Simulated, default: their recall
     - 0.947
     -
   * - Simulated, default: recall at precision 0.99
     - 0.947
     -
   * - Simulated, default: recall at precision 0.99, without common CNVs
     - 0.938
     -
   * - Simulated, default: recall at precision 0.95
     - 0.947
     - ≥ 0.9
   * - Simulated, default: recall at precision 0.95, without common CNVs
     - 0.938
     -
   * - Simulated, default: recall at precision 0.9
     - 0.947
     -
   * - Simulated, default: recall at precision 0.9, without common CNVs
     - 0.938
     -
   * - Simulated, default: recall at precision 0.95, from plain means of probes
     - 0.942
     -
   * - Batch dependence, simulated, default
     - 0.826
     -
