Every public function, on a small and a large input
---------------------------------------------------

Small is 30 samples by 10,000 markers; large is 300 by 100,000, which is 100 times the cells. Both
are simulated, with trios, and functions of probes get a fifth of the samples. Each function is
timed once, on one thread, after a first use on the small input; one that computes on access is
read whole, and a plot is saved. The figure is the large time, and the small one stands beside the
name. The benchmark fails if a public function is missing from it.

Three functions do what a library can do alone, or go back to signal that calling has been through.
Each is set against that bare work on the large input, best of three: ``pyarrow.csv.write_csv`` of
the same files, parsing the FASTA file and doing nothing with it, and ``hmm.call``.

.. list-table::
   :header-rows: 1
   :widths: 60 20 20

   * - Figure
     - Measured
     - Target
   * - ``Study.load`` (small: 46 ms)
     - 308 ms
     -
   * - ``Study.save`` (small: 79 ms)
     - 865 ms
     -
   * - ``analyze`` (small: 140 ms)
     - 2,104 ms
     -
   * - ``assoc.burden`` (small: 15 ms)
     - 45 ms
     -
   * - ``assoc.fisher`` (small: 14 ms)
     - 45.7 ms
     -
   * - ``assoc.regions`` (small: 2 ms)
     - 7.13 ms
     -
   * - ``assoc.scan`` (small: 15 ms)
     - 93.4 ms
     -
   * - ``assoc.sets`` (small: 17 ms)
     - 122 ms
     -
   * - ``calibrate.apply`` (small: 5 ms)
     - 797 ms
     -
   * - ``calibrate.fit`` (small: 13 ms)
     - 310 ms
     -
   * - ``calibrate.fit_loci`` (small: 7 ms)
     - 196 ms
     -
   * - ``calibrate.prior`` (small: 0 ms)
     - 0.85 ms
     -
   * - ``calibrate.scale_loci`` (small: 4 ms)
     - 150 ms
     -
   * - ``evaluate.duplicate_concordance`` (small: 6 ms)
     - 7.1 ms
     -
   * - ``evaluate.intersection_over_union`` (small: 3 ms)
     - 3.51 ms
     -
   * - ``evaluate.matched`` (small: 2 ms)
     - 2.54 ms
     -
   * - ``evaluate.matches`` (small: 2 ms)
     - 3.66 ms
     -
   * - ``evaluate.mendelian_consistency`` (small: 6 ms)
     - 8.79 ms
     -
   * - ``evaluate.precision_recall`` (small: 4 ms)
     - 5.5 ms
     -
   * - ``evaluate.precision_recall_curve`` (small: 3 ms)
     - 3.83 ms
     -
   * - ``family.check`` (small: 8 ms)
     - 27.5 ms
     -
   * - ``family.duplicates`` (small: 8 ms)
     - 23.3 ms
     -
   * - ``family.inheritance`` (small: 20 ms)
     - 208 ms
     -
   * - ``family.rates`` (small: 1 ms)
     - 1.17 ms
     -
   * - ``family.transmission_test`` (small: 10 ms)
     - 13.5 ms
     -
   * - ``family.transmissions`` (small: 15 ms)
     - 162 ms
     -
   * - ``hmm.call`` (small: 12 ms)
     - 356 ms
     -
   * - ``hmm.decode`` (small: 13 ms)
     - 362 ms
     -
   * - ``hmm.fit`` (small: 92 ms)
     - 1,513 ms
     -
   * - ``hmm.gwcnv_probabilities`` (small: 5 ms)
     - 164 ms
     -
   * - ``hmm.log_emissions`` (small: 2 ms)
     - 18.6 ms
     -
   * - ``hmm.probabilities`` (small: 14 ms)
     - 373 ms
     -
   * - ``hybridization.concentrations`` (small: 7 ms)
     - 169 ms
     -
   * - ``hybridization.fit`` (small: 864 ms)
     - 838 ms
     -
   * - ``hybridization.fit_probes`` (small: 389 ms)
     - 548 ms
     -
   * - ``io.open_zarr`` (small: 21 ms)
     - 319 ms
     -
   * - ``io.read_calls`` (small: 6 ms)
     - 13.5 ms
     -
   * - ``io.read_cdf`` (small: 24 ms)
     - 261 ms
     -
   * - ``io.read_cel`` (small: 8 ms)
     - 135 ms
     -
   * - ``io.read_cel_grid`` (small: 0 ms)
     - 0.295 ms
     -
   * - ``io.read_design`` (small: 25 ms)
     - 158 ms
     -
   * - ``io.read_genes`` (small: 5 ms)
     - 7.18 ms
     -
   * - ``io.read_hmm`` (small: 0 ms)
     - 0.311 ms
     -
   * - ``io.read_markers`` (small: 3 ms)
     - 11.8 ms
     -
   * - ``io.read_pedigree`` (small: 3 ms)
     - 3.74 ms
     -
   * - ``io.read_probe_tab`` (small: 6 ms)
     - 52 ms
     -
   * - ``io.read_regions`` (small: 2 ms)
     - 2.68 ms
     -
   * - ``io.read_samples`` (small: 4 ms)
     - 4.8 ms
     -
   * - ``io.read_signal`` (small: 52 ms)
     - 3,178 ms
     -
   * - ``io.with_gc`` (small: 78 ms)
     - 450 ms
     -
   * - ``io.write_bed`` (small: 5 ms)
     - 7.05 ms
     -
   * - ``io.write_dosages`` (small: 11 ms)
     - 335 ms
     -
   * - ``io.write_gc_model`` (small: 3 ms)
     - 27.5 ms
     -
   * - ``io.write_hmm`` (small: 0 ms)
     - 0.432 ms
     -
   * - ``io.write_pfb`` (small: 3 ms)
     - 24.5 ms
     -
   * - ``io.write_plink_cnv`` (small: 7 ms)
     - 13.3 ms
     -
   * - ``io.write_rawcnv`` (small: 3 ms)
     - 13.7 ms
     -
   * - ``io.write_signal`` (small: 30 ms)
     - 4,324 ms
     -
   * - ``io.write_table`` (small: 15 ms)
     - 206 ms
     -
   * - ``io.write_vcf`` (small: 6 ms)
     - 37.1 ms
     -
   * - ``io.write_zarr`` (small: 44 ms)
     - 623 ms
     -
   * - ``mosaic.aneuploidy`` (small: 7 ms)
     - 274 ms
     -
   * - ``mosaic.detect`` (small: 6 ms)
     - 273 ms
     -
   * - ``mosaic.homozygous_runs`` (small: 3 ms)
     - 170 ms
     -
   * - ``mosaic.loss_of_y`` (small: 4 ms)
     - 35.3 ms
     -
   * - ``mosaic.resolve`` (small: 9 ms)
     - 19.7 ms
     -
   * - ``normalize.arrays`` (small: 10 ms)
     - 169 ms
     -
   * - ``normalize.fit`` (small: 8 ms)
     - 158 ms
     -
   * - ``normalize.scale_arrays`` (small: 1 ms)
     - 23.9 ms
     -
   * - ``plot.batches`` (small: 50 ms)
     - 59.9 ms
     -
   * - ``plot.call`` (small: 101 ms)
     - 105 ms
     -
   * - ``plot.clusters`` (small: 77 ms)
     - 84.3 ms
     -
   * - ``plot.family`` (small: 191 ms)
     - 191 ms
     -
   * - ``plot.frequency`` (small: 43 ms)
     - 111 ms
     -
   * - ``plot.genome`` (small: 94 ms)
     - 145 ms
     -
   * - ``plot.heatmap`` (small: 91 ms)
     - 116 ms
     -
   * - ``plot.langmuir`` (small: 110 ms)
     - 164 ms
     -
   * - ``plot.manhattan`` (small: 60 ms)
     - 92.1 ms
     -
   * - ``plot.position_weights`` (small: 45 ms)
     - 47.7 ms
     -
   * - ``plot.probe_fit`` (small: 106 ms)
     - 147 ms
     -
   * - ``plot.qq`` (small: 56 ms)
     - 71.3 ms
     -
   * - ``plot.quality`` (small: 42 ms)
     - 52.1 ms
     -
   * - ``plot.save`` (small: 232 ms)
     - 78.6 ms
     -
   * - ``plot.sex`` (small: 51 ms)
     - 50.6 ms
     -
   * - ``plot.signal`` (small: 92 ms)
     - 90.6 ms
     -
   * - ``plot.sizes`` (small: 75 ms)
     - 87 ms
     -
   * - ``plot.stacking`` (small: 76 ms)
     - 77.2 ms
     -
   * - ``plot.x_copies`` (small: 50 ms)
     - 57.5 ms
     -
   * - ``qc.ancestry`` (small: 5 ms)
     - 30.7 ms
     -
   * - ``qc.genotypes`` (small: 1 ms)
     - 12.6 ms
     -
   * - ``qc.judge`` (small: 1 ms)
     - 0.887 ms
     -
   * - ``qc.kinship`` (small: 3 ms)
     - 16.9 ms
     -
   * - ``qc.measure`` (small: 4 ms)
     - 72.9 ms
     -
   * - ``qc.table`` (small: 1 ms)
     - 1.56 ms
     -
   * - ``report.write`` (small: 965 ms)
     - 1,975 ms
     -
   * - ``segments.annotate`` (small: 5 ms)
     - 6.81 ms
     -
   * - ``segments.breakpoints`` (small: 5 ms)
     - 162 ms
     -
   * - ``segments.copy_numbers`` (small: 3 ms)
     - 4.69 ms
     -
   * - ``segments.filter`` (small: 2 ms)
     - 2.72 ms
     -
   * - ``segments.genotype`` (small: 4 ms)
     - 341 ms
     -
   * - ``segments.masks`` (small: 0 ms)
     - 0.647 ms
     -
   * - ``segments.merge`` (small: 2 ms)
     - 4.17 ms
     -
   * - ``segments.regions`` (small: 3 ms)
     - 4.47 ms
     -
   * - ``simulate.cohort`` (small: 18 ms)
     - 830 ms
     -
   * - ``simulate.plant`` (small: 1 ms)
     - 24.1 ms
     -
   * - ``simulate.plant_mosaics`` (small: 2 ms)
     - 22.1 ms
     -
   * - ``simulate.scans`` (small: 197 ms)
     - 2,517 ms
     -
   * - ``simulate.trios`` (small: 16 ms)
     - 780 ms
     -
   * - ``simulate.write_cel`` (small: 0 ms)
     - 4 ms
     -
   * - Peak memory over all of them
     - 1.87 GB
     -
   * - ``io.write_signal``: speed against the bare work
     - 1.66 times
     - ≥ 0.5
   * - ``io.with_gc``: speed against the bare work
     - 0.791 times
     - ≥ 0.5
   * - ``segments.genotype``: speed against the bare work
     - 0.969 times
     - ≥ 0.5
