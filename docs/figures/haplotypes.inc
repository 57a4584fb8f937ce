Phase, and the mosaics that it shows
------------------------------------

The population is the referee's, with seeds 1 and 7: 3,000 people at 5,000 SNPs in 20 Mb. A switch
error is a wrong link between neighbouring heterozygotes. The damaged genotypes are 1% missing and
0.5% drawn at random.

The real data is 60 HapMap trios on SNP 6.0, in 5 Mb of chr1. The 120 parents are phased without
their children, who give the truth where they can. Beagle gets the same genotypes.

For mosaics, 100 of the population's first 1,000 people get a copy-neutral event of 10 Mb in 4% of
their cells, along their true haplotypes. The default analysis calibrates the data, and
``mosaic.detect`` searches it. An event is found if a result has its kind and 50% reciprocal
overlap.

.. list-table::
   :header-rows: 1
   :widths: 60 20 20

   * - Figure
     - Measured
     - Target
   * - Switch errors in the population
     - 0.111 %
     - ≤ 2
   * - With damaged genotypes
     - 0.446 %
     - ≤ 2
   * - In 100 people alone
     - 2.54 %
     -
   * - Switch errors in real parents
     - 11.6 %
     -
   * - The same, by Beagle
     - 9.31 %
     -
   * - Events in 4% of cells found
     - 0.945
     - ≥ 0.9
   * - The same, without phase
     - 0
     -
   * - Other samples with an event, of 900
     - 0
     - ≤ 3
