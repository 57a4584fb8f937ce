Reading text
------------

Each layout is read by cnvlib, from the path to an ``ArrayData``, and by ``pyarrow.csv.read_csv``
with its defaults, which only parses. Both use one thread, on simulated files in the page cache.
Memory is the peak of a new process that reads one Final Report, less the arrays that it returns.
Growth compares that report with one a tenth of its size.

In a VCF the bare parser leaves each sample's field as text. Converting its numbers alone takes as
long as that parser does in all, so the ratio falls short there.

.. list-table::
   :header-rows: 1
   :widths: 60 20 20

   * - Figure
     - Measured
     - Target
   * - PennCNV files: speed against the bare parser
     - 1.18 times
     - ≥ 0.5
   * - PennCNV files: a sample and marker
     - 88.9 ns
     -
   * - Full Data Table: speed against the bare parser
     - 0.922 times
     - ≥ 0.5
   * - Full Data Table: a sample and marker
     - 65.6 ns
     -
   * - Final Report: speed against the bare parser
     - 1.03 times
     - ≥ 0.5
   * - Final Report: a sample and marker
     - 145 ns
     -
   * - Final Report, grouped by marker: speed against the bare parser
     - 0.849 times
     - ≥ 0.5
   * - Final Report, grouped by marker: a sample and marker
     - 177 ns
     -
   * - APT summary: speed against the bare parser
     - 0.696 times
     - ≥ 0.5
   * - APT summary: a sample and marker
     - 84 ns
     -
   * - UK Biobank matrix: speed against the bare parser
     - 0.594 times
     - ≥ 0.5
   * - UK Biobank matrix: a sample and marker
     - 45.1 ns
     -
   * - VCF: speed against the bare parser
     - 0.178 times
     - ≥ 0.5 **missed**
   * - VCF: a sample and marker
     - 111 ns
     -
   * - PFB: speed against the bare parser
     - 0.546 times
     - ≥ 0.5
   * - Large Final Report: size
     - 5.31 GB
     -
   * - Large Final Report: memory beyond the arrays
     - 0.714 GB
     - ≤ 1
   * - Large Final Report: time at ten times the size
     - 10.2 times
     - ≤ 12
