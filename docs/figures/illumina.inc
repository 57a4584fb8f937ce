Accuracy from Illumina's raw files
----------------------------------

The real GTC has 2,000 loci of one sample. The other files were rebuilt from the real X and Y of 77
HapMap scans at 3,300 markers, as two products of 48 and 29 arrays; their addresses, bins and
transforms are invented, and gtc2vcf made their GTCs of version 5. LRR and BAF are compared where
R is over 0.2.

.. list-table::
   :header-rows: 1
   :widths: 60 20 20

   * - Figure
     - Measured
     - Target
   * - Real GTC: relative error of the vendor's transform
     - 5.23e-08
     - ≤ 1e-05
   * - 48 arrays, GTC against the vendor: largest gap in lrr
     - 0.00867
     - ≤ 0.01
   * - 48 arrays, GTC against the vendor: largest gap in baf
     - 0.0161
     - ≤ 0.02
   * - 48 arrays, IDAT against gtc2vcf: largest gap in lrr
     - 6.41e-07
     - ≤ 0.001
   * - 48 arrays, IDAT against gtc2vcf: largest gap in baf
     - 8.34e-07
     - ≤ 0.001
   * - 48 arrays, IDAT against gtc2vcf: missing in only one
     - 0
     - ≤ 0
   * - 29 arrays, GTC against the vendor: largest gap in lrr
     - 0.00847
     - ≤ 0.01
   * - 29 arrays, GTC against the vendor: largest gap in baf
     - 0.0123
     - ≤ 0.02
   * - 29 arrays, IDAT against gtc2vcf: largest gap in lrr
     - 5.34e-05
     - ≤ 0.001
   * - 29 arrays, IDAT against gtc2vcf: largest gap in baf
     - 1.82e-05
     - ≤ 0.001
   * - 29 arrays, IDAT against gtc2vcf: missing in only one
     - 0
     - ≤ 0
   * - 48 arrays, no EGT: median SD of autosomal LRR
     - 0.167
     - ≤ 0.175
   * - 48 arrays, no EGT: median SD of heterozygous BAF
     - 0.0343
     - ≤ 0.037
   * - From the vendor's LRR: sexes right, of 48
     - 48
     - ≥ 48
   * - From the vendor's LRR: copy numbers right, of 42
     - 42
     -
   * - From IDAT and EGT: sexes right, of 48
     - 48
     - ≥ 48
   * - From IDAT and EGT: copy numbers right, of 42
     - 42
     - ≥ 42
   * - From IDAT alone: sexes right, of 48
     - 48
     - ≥ 48
   * - From IDAT alone: copy numbers right, of 42
     - 42
     - ≥ 42
