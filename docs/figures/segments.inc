Speed of the operations on calls
--------------------------------

A million calls in 50,000 samples lie on hg19. Half are at 5,000 common loci, with
ragged ends; the others are scattered, from 1 kb to 3 Mb. A tenth come in two fragments. They are
annotated with 20,000 genes of ten exons, 100 recurrent CNVs and the built-in landmarks. Growth is
the time for a million calls over that for a quarter: 4 is linear. Each figure is from one thread.

.. list-table::
   :header-rows: 1
   :widths: 60 20 20

   * - Figure
     - Measured
     - Target
   * - Merging, 1,000,000 calls
     - 0.486 s
     - ≤ 10
   * - Merging, growth
     - 3.64 times
     -
   * - Merging, peak memory
     - 0.528 GB
     -
   * - Regions, 1,000,000 calls
     - 0.397 s
     - ≤ 10
   * - Regions, growth
     - 3.91 times
     -
   * - Regions, peak memory
     - 0.45 GB
     -
   * - Annotation, 1,000,000 calls
     - 0.864 s
     - ≤ 10
   * - Annotation, growth
     - 3.2 times
     -
   * - Annotation, peak memory
     - 0.551 GB
     -
