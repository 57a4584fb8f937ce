Speed from CEL files
--------------------

One thread, on a simulated chip of SNP 6.0's size, with the files in the page cache. "A CEL to
concentrations" starts from a design and a trained model, and includes what a cohort does only once:
the probes' affinities and the factoring of the probesets. The loop of ``numpy.linalg.lstsq`` is
timed on 20,000 probesets and scaled up; the kernel's time includes the factoring. affyio is timed
inside R, reading the means alone. Viterbi has five states and 64 samples; only our transitions
depend on distance. From ready emissions it is bound by memory: they are copied into vector lanes.

.. list-table::
   :header-rows: 1
   :widths: 60 20 20

   * - Figure
     - Measured
     - Target
   * - Reading the design
     - 4.69 s
     -
   * - Training the model
     - 0.856 s
     -
   * - A CEL to concentrations
     - 0.223 s
     - ≤ 0.5
   * - Least squares: faster than a loop of lstsq
     - 630 times
     - ≥ 100
   * - Peak memory of the above
     - 1.21 GB
     -
   * - Reading a v3 CEL
     - 0.297 s
     -
   * - Reading a v3 CEL: faster than affyio
     - 2.27 times
     - ≥ 2
   * - Reading a v4 CEL
     - 0.00277 s
     -
   * - Reading a v4 CEL: faster than affyio
     - 128 times
     - ≥ 2
   * - Reading a calvin CEL
     - 0.00206 s
     -
   * - Reading a calvin CEL: faster than affyio
     - 82 times
     - ≥ 2
   * - Viterbi from raw_cn: faster than hmmlearn's decode
     - 8.31 times
     - ≥ 5
   * - Viterbi from emissions: faster than hmmlearn's kernel
     - 3.46 times
     - ≥ 5 **missed**
