Large studies
-------------

Each simulated cohort is written to a store. A new process then opens it and runs ``analyze`` on two
threads, by the default method, with a phenotype and two covariates; the time includes reading. A
cell is one sample at one marker. ``bcftools cnv`` is timed on a small input, and scaled to the same
cells on two cores. Where the disk cannot hold a store, it has fewer markers, as the figure's name
says. Growth compares a cohort with one a tenth as long or as wide: linear time is 1 for each cell,
and flat memory is 1.

The figures for 500,000 samples by 800,000 markers are **estimates**, not measurements. Time, disk
and the table of calls are scaled by cells. Memory is the peak for the paper's study, plus that
table, plus the growth for each sample between the two narrow cohorts. The workdir is overstated,
since what it holds for each marker is scaled by cells too.

This benchmark writes about 21 GB, and takes several minutes.

.. list-table::
   :header-rows: 1
   :widths: 60 20 20

   * - Figure
     - Measured
     - Target
   * - 3,021 samples x 1,000,000 markers: time
     - 124 s
     -
   * - 3,021 samples x 1,000,000 markers: peak memory
     - 1.5 GB
     - ≤ 4
   * - 3,021 samples x 1,000,000 markers: speed over bcftools cnv
     - 11.7 times
     - ≥ 10
   * - 3,021 samples x 1,000,000 markers over 302 samples x 1,000,000 markers: time for each cell
     - 0.67
     - ≤ 1.25
   * - 3,021 samples x 1,000,000 markers over 302 samples x 1,000,000 markers: peak memory
     - 1.29
     -
   * - 3,021 samples x 1,000,000 markers over 3,021 samples x 100,000 markers: time for each cell
     - 0.829
     - ≤ 1.25
   * - 3,021 samples x 1,000,000 markers over 3,021 samples x 100,000 markers: peak memory
     - 1.85
     -
   * - 3,021 samples x 100,000 markers: time with a workdir over time without
     - 1.22
     -
   * - 100,000 samples x 10,000 markers: time
     - 85.5 s
     -
   * - 100,000 samples x 10,000 markers: peak memory
     - 1.3 GB
     - ≤ 4
   * - 100,000 samples x 10,000 markers over 10,000 samples x 10,000 markers: time for each cell
     - 0.721
     - ≤ 1.25
   * - 100,000 samples x 10,000 markers over 10,000 samples x 10,000 markers: peak memory
     - 1.29
     -
   * - Estimate, 500,000 samples x 800,000 markers: time
     - 19 core-hours
     -
   * - Estimate, 500,000 samples x 800,000 markers: memory
     - 6.03 GB
     -
   * - Estimate, 500,000 samples x 800,000 markers: store
     - 2,793 GB
     -
   * - Estimate, 500,000 samples x 800,000 markers: workdir
     - 256 GB
     -
