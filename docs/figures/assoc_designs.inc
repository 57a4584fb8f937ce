Error rates with tied traits, relatives, survival, gene sets and meta-analysis
------------------------------------------------------------------------------

Copy numbers are the true ones, and no phenotype depends on a CNV unless it says so. Family-wise
error is the share of drawn phenotypes with any ``p_bonferroni`` under 0.05.

**Tied traits.** 2,000 samples and 500 CNVs with 2 to 200 carriers.

**Relatives.** 600 samples, 6,000 SNPs and 500 CNVs that are passed down the pedigree. Traits have a
heritability of 0.5; the top 20% are cases. There are 900 measurements and 300 statuses, so the
rates have standard errors of 0.007 and 0.013; without kinship, 100 of each.

**Survival.** 5,000 samples, a covariate, 2% events, and CNVs with 2 to 100 carriers.

**Gene sets.** 2,000 samples and 200 sets; cases have 1.5 times as many CNVs, 1.5 times as long.

**Meta-analysis.** Three cohorts of 1,000 with 10%, 30% and 50% cases, against one scan of all
with the cohort as a stratum. The chi-square is that of the p-value, at CNVs with an odds ratio of
8.

.. list-table::
   :header-rows: 1
   :widths: 60 20 20

   * - Figure
     - Measured
     - Target
   * - Family-wise error, 70% zeros
     - 0.025
     - ≤ 0.07
   * - Family-wise error, 90% zeros
     - 0.0417
     - ≤ 0.07
   * - Family-wise error, a count with 90% zeros
     - 0.0367
     - ≤ 0.07
   * - Family-wise error, a Poisson count
     - 0.0367
     - ≤ 0.07
   * - Family-wise error, five ordered classes
     - 0.0383
     - ≤ 0.07
   * - Family-wise error in 15 half-sib families, a measurement
     - 0.0533
     - ≤ 0.07
   * - The same without kinship, 15 half-sib families, a measurement
     - 0.84
     -
   * - Family-wise error in 15 half-sib families, cases
     - 0.0367
     - ≤ 0.07
   * - The same without kinship, 15 half-sib families, cases
     - 0.42
     -
   * - Samples tested in 15 half-sib families
     - 100 %
     - ≥ 95
   * - Family-wise error in a closed herd, a measurement
     - 0.0344
     - ≤ 0.07
   * - The same without kinship, a closed herd, a measurement
     - 0.96
     -
   * - Family-wise error in a closed herd, cases
     - 0.0367
     - ≤ 0.07
   * - The same without kinship, a closed herd, cases
     - 0.68
     -
   * - Samples tested in a closed herd
     - 100 %
     - ≥ 95
   * - Family-wise error in sib pairs, a measurement
     - 0.0444
     - ≤ 0.07
   * - The same without kinship, sib pairs, a measurement
     - 0.1
     -
   * - Family-wise error in sib pairs, cases
     - 0.0267
     - ≤ 0.07
   * - The same without kinship, sib pairs, cases
     - 0.1
     -
   * - Samples tested in sib pairs
     - 100 %
     - ≥ 95
   * - Type I error at 0.001, survival, 856,800 tests
     - 1.17 times
     - ≤ 1.5
   * - Type I error at 0.0001, survival, 856,800 tests
     - 1.23 times
     - ≤ 1.5
   * - Type I error at 0.05, gene sets
     - 1.14 times
     - ≤ 1.5
   * - Type I error at 0.001, gene sets
     - 1.35 times
     - ≤ 1.5
   * - Chi-square kept by meta-analysis, cases, 5 carriers
     - 109 %
     - ≥ 95
   * - Type I error at 0.001 of meta-analysis, cases, 5 carriers
     - 0.1 times
     - ≤ 1.5
   * - Chi-square kept by meta-analysis, cases, 20 carriers
     - 101 %
     - ≥ 95
   * - Type I error at 0.001 of meta-analysis, cases, 20 carriers
     - 0.633 times
     - ≤ 1.5
   * - Chi-square kept by meta-analysis, cases, 100 carriers
     - 100 %
     - ≥ 95
   * - Type I error at 0.001 of meta-analysis, cases, 100 carriers
     - 1.08 times
     - ≤ 1.5
   * - Chi-square kept by meta-analysis, a skewed measurement, 5 carriers
     - 99.7 %
     - ≥ 95
   * - Type I error at 0.001 of meta-analysis, a skewed measurement, 5 carriers
     - 1.08 times
     - ≤ 1.5
   * - Chi-square kept by meta-analysis, a skewed measurement, 20 carriers
     - 99.8 %
     - ≥ 95
   * - Type I error at 0.001 of meta-analysis, a skewed measurement, 20 carriers
     - 1 times
     - ≤ 1.5
   * - Chi-square kept by meta-analysis, a skewed measurement, 100 carriers
     - 100 %
     - ≥ 95
   * - Type I error at 0.001 of meta-analysis, a skewed measurement, 100 carriers
     - 1.08 times
     - ≤ 1.5
