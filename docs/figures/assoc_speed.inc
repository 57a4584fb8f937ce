Speed of the association tests
------------------------------

One thread, 3,021 samples, 10 covariates and a null phenotype. Every sample has a probability above
0 at every marker, and 1% to 30% are carriers, so nothing is skipped as sparse. ``plink2 --glm``
gets the same values as dosages in its own format; ``cc-residualize`` runs in single precision.
cnvlib's time is that of the whole call, from the null model to the table. The last figure scans a
simulated study's sparse posteriors, with the search for relatives and ancestry.

.. list-table::
   :header-rows: 1
   :widths: 60 20 20

   * - Figure
     - Measured
     - Target
   * - Full logistic fit
     - 25.8 µs a marker
     -
   * - Full logistic fit, peak memory with the input
     - 0.662 GB
     -
   * - Full logistic fit, two threads against one
     - 1.94 times
     - ≥ 1.7
   * - Default test
     - 4.39 µs a marker
     -
   * - Default test, peak memory with the input
     - 0.662 GB
     -
   * - Default test, two threads against one
     - 1.77 times
     - ≥ 1.7
   * - plink2 --glm
     - 198 µs a marker
     -
   * - plink2 --glm cc-residualize
     - 37.7 µs a marker
     -
   * - Full logistic fit against plink2
     - 7.68 times
     - ≥ 2
   * - Default test against plink2
     - 45.1 times
     - ≥ 20
   * - Default test against cc-residualize
     - 8.6 times
     - ≥ 7
   * - Default scan of 30,000 markers' posteriors, loss and gain
     - 0.455 s
     -
