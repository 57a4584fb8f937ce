Memory of the paper's study
---------------------------

270 arrays of SNP 6.0's size go from CEL files to calls, on two threads. To spare 18 GB of disk they
are links to three simulated files; each array's intensities are multiplied by noise of its own as
they are read.

.. list-table::
   :header-rows: 1
   :widths: 60 20 20

   * - Figure
     - Measured
     - Target
   * - Peak memory, 270 arrays, method cnvhac
     - 6.23 GB
     - ≤ 8
   * - Peak memory, 270 arrays, method cohort
     - 6.41 GB
     - ≤ 8
