Speed of the searches for mosaics and runs of homozygosity
----------------------------------------------------------

Simulated signal of 96 samples at 300,000 markers, in memory, on one thread. ``resolve`` gets the
simulated CNVs as its calls; it searches only the samples whose calls cluster.

.. list-table::
   :header-rows: 1
   :widths: 60 20 20

   * - Figure
     - Measured
     - Target
   * - ``mosaic.resolve``
     - 0.996 ns a cell
     -
   * - ``mosaic.detect``
     - 5.21 ns a cell
     -
   * - ``mosaic.homozygous_runs``
     - 4.27 ns a cell
     -
