Two chips in one study
----------------------

Each chip has 300 samples and 6,000 markers, a third of which are on the other chip too. Marker
effects, waves and allele frequencies are each chip's own, and 30% and 70% of their samples are
cases. Common deletions of 9 to 18 markers a chip lie on both, some twice as often on one; one lies
where the second chip has no marker. The test on the truth is the same scan of the true carriers.

.. list-table::
   :header-rows: 1
   :widths: 60 20 20

   * - Figure
     - Measured
     - Target
   * - Chips whose QC and calls are those that they have alone
     - 1
     - ≥ 1
   * - Family-wise error, 500 null traits
     - 0.012
     - ≤ 0.07
   * - Chi-square of shared deletions, over the truth's
     - 0.935
     - ≥ 0.9
   * - A deletion that one chip covers: null traits with p under 0.05
     - 0.048
     - ≤ 0.07
   * - A deletion that one chip covers: null traits with a corrected p under 0.05
     - 0
     - ≤ 0.01
