Speed of calling
----------------

All inputs come from ``simulate.cohort``, with 200,000 markers. PennCNV and cnvlib read the same
signal files and PFB; cnvlib runs the whole of ``analyze(method="penncnv")``, with quality control
and posteriors, and writes the calls. ``bcftools cnv`` calls one sample from an uncompressed BCF.
Emissions and Viterbi are ``hmm.call`` on signal in memory, from the samples' medians to the table
of calls. All is on one thread, unless it says two.

One file fills one of the 16 vector lanes, and parsing it and the PFB takes half of its time. At
64 samples a second thread gains less: a fifth of the run is serial set-up and tables.

.. list-table::
   :header-rows: 1
   :widths: 60 20 20

   * - Figure
     - Measured
     - Target
   * - 64 files to calls: PennCNV
     - 10,865 ns a cell
     -
   * - 64 files to calls: cnvlib
     - 106 ns a cell
     -
   * - The same: peak memory, with the input
     - 0.483 GB
     -
   * - The same: faster than the peer
     - 102 times
     - ≥ 60
   * - One file to calls: PennCNV
     - 8,495 ns a cell
     -
   * - One file to calls: cnvlib
     - 550 ns a cell
     -
   * - The same: peak memory, with the input
     - 0.27 GB
     -
   * - The same: faster than the peer
     - 15.4 times
     - ≥ 20 **missed**
   * - ``bcftools cnv``
     - 907 ns a cell
     -
   * - Emissions and Viterbi, 64 samples
     - 8.72 ns a cell
     -
   * - The same: peak memory, with the input
     - 0.358 GB
     -
   * - The same: faster than the peer
     - 104 times
     - ≥ 80
   * - The same: two threads against one
     - 1.41 times
     - ≥ 1.7 **missed**
   * - Emissions and Viterbi, 500 samples: two threads against one
     - 1.74 times
     - ≥ 1.7
   * - The whole default, 500 samples
     - 47.2 ns a cell
     -
   * - The same: peak memory, with the input
     - 1.55 GB
     -
   * - The same: faster than the peer
     - 19.2 times
     - ≥ 10
   * - The same: two threads against one
     - 1.43 times
     -
   * - Starting Python and ``import cnvlib``
     - 0.0162 s
     - ≤ 0.6
