Uniparental disomy
------------------

Each kind of disomy, from each parent, is planted in turn: over a whole chromosome, and over 10 Mb.
It is found if it is the only result, with the right parent, kind and extent. The real trio is
PennCNV's example, after the default analysis. The simulated trios have 22 autosomes with a SNP
every 20 kb. The 60 real trios are HapMap's on SNP 6.0, in 5 Mb of chr1; the 13 have 3,300 markers
across the genome.

.. list-table::
   :header-rows: 1
   :widths: 60 20 20

   * - Figure
     - Measured
     - Target
   * - Found in simulated genomes, of 88
     - 1
     - ≥ 1
   * - Disomies in those genomes before planting
     - 0
     - ≤ 0
   * - Found in the real trio, of 8
     - 1
     - ≥ 1
   * - Disomies in real trios as they are, of 1
     - 0
     - ≤ 0
   * - Disomies in real trios as they are, of 60
     - 0
     - ≤ 0
   * - Disomies in real trios as they are, of 13
     - 0
     - ≤ 0
