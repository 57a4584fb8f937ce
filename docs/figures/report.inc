The report and the plots
------------------------

The report is of a simulated study of 3,021 samples by 30,000 markers, with a phenotype; its time
includes importing matplotlib. It reads only the signal that it pictures.

Each plot is drawn and saved as a PNG, from a study of 8 samples by a million markers. The Manhattan
and QQ plots are of two million uniform p-values; for comparison, matplotlib's own ``scatter`` draws
the same points. The heat map is of a whole chromosome.

.. list-table::
   :header-rows: 1
   :widths: 60 20 20

   * - Figure
     - Measured
     - Target
   * - Report of 3,021 samples: time
     - 2.3 s
     - ≤ 30
   * - The same: size
     - 1.66 MB
     - ≤ 10
   * - The same: peak memory
     - 0.334 GB
     -
   * - plot.call, 1,000,000 markers
     - 0.112 s
     -
   * - plot.genome, 1,000,000 markers
     - 0.223 s
     -
   * - plot.heatmap, 1,000,000 markers
     - 0.0981 s
     -
   * - plot.frequency, 1,000,000 markers
     - 0.091 s
     -
   * - plot.qq, 1,000,000 markers
     - 0.11 s
     -
   * - plot.manhattan, 1,000,000 markers
     - 0.437 s
     -
   * - matplotlib's scatter, 1,000,000 markers
     - 1.44 s
     -
