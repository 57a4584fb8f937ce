Mosaic events planted in real noise
-----------------------------------

The samples are those of the 126-sample Illumina cohort with an LRR SD of at most 0.30, less the two
of mixed DNA; the markers are those of chr21. A sample gets one 10 Mb loss, gain or copy-neutral
event at a random place, with an LRR of -0.45 for one copy in all cells. The default analysis
calibrates the planted data, and ``mosaic.detect`` searches it. An event is found if a result has
its kind, 50% reciprocal overlap, and a cell fraction within 0.05.

Every sample gets each kind in turn, a sixth of the cohort at a time. The crowded figures plant in
all samples at once, which tempts calibration to take the events' LRR for waves.

For the last figures the events are in half of the cells, and each holds a germline loss and a gain
of 10 markers. Fragments are the other calls in an event, if the unplanted data does not have them.

.. list-table::
   :header-rows: 1
   :widths: 60 20 20

   * - Figure
     - Measured
     - Target
   * - Unplanted samples with an event, of 117, calibrated
     - 0
     - ≤ 2
   * - Unplanted samples with an event, of 117, as input
     - 2
     -
   * - Found at a fraction of 0.2: gain
     - 0.957
     - ≥ 0.9
   * - Found at a fraction of 0.2: loss
     - 0.983
     - ≥ 0.9
   * - Found at a fraction of 0.2: neutral
     - 0.991
     - ≥ 0.9
   * - Found at a fraction of 0.2, crowded: gain
     - 0.932
     -
   * - Found at a fraction of 0.2, crowded: loss
     - 0.991
     -
   * - Found at a fraction of 0.2, crowded: neutral
     - 1
     -
   * - Found at a fraction of 0.1: gain
     - 0.829
     - ≥ 0.7
   * - Found at a fraction of 0.1: loss
     - 0.846
     - ≥ 0.7
   * - Found at a fraction of 0.1: neutral
     - 0.94
     - ≥ 0.7
   * - Found at a fraction of 0.1, crowded: gain
     - 0.701
     -
   * - Found at a fraction of 0.1, crowded: loss
     - 0.795
     -
   * - Found at a fraction of 0.1, crowded: neutral
     - 0.966
     -
   * - Fragments an event, from the HMM alone
     - 9.16
     -
   * - Germline CNVs within an event found, by the HMM alone
     - 0.547
     -
   * - Fragments an event, from the default
     - 0.094
     -
   * - Germline CNVs within an event found, by the default
     - 0.825
     -
