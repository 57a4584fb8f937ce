"""Score tests of columns against a null model, with exact and saddlepoint tails."""

cimport cython
from libc.math cimport INFINITY, M_SQRT1_2, NAN, copysign, erfc, fabs, log, rint, sqrt
from libc.string cimport memcpy

from cnvlib_ext.cumulants cimport Terms, bernoulli, empirical, logistic, poisson, softplus
from cnvlib_ext.exact cimport LEVELS, MAX_EXACT, Enumeration, exact_tail
from cnvlib_ext.simd cimport (
    LANES, choose, flush_subnormals, lane_bits, lane_max, lane_sum, less, present,
    restore_subnormals, splat, vabs, vec, vexp, vmax, vmin, where,
)
from cnvlib_ext.padded cimport PaddedNull, check_shapes, start, view
from cnvlib_ext.sums cimport dot, precise_dot, total

import numpy as np

from cnvlib_ext.memory import zeros

cdef extern from *:
    int lowest_bit "__builtin_ctz"(unsigned bits) noexcept nogil

FIELDS = (
    "n", "n_cases", "carriers", "case_carriers", "minority", "spread", "score", "variance", "ratio",
    "neighbour", "skewness", "kurtosis", "p", "test", "beta", "se", "ci_low", "ci_high",
    "estimate",
)
TESTS = ("score", "saddlepoint", "exact")
ESTIMATES = ("one step", "approximate firth")
FAMILIES = ("normal", "bernoulli", "poisson", "empirical")

cdef enum Family:
    NORMAL
    BERNOULLI
    POISSON
    EMPIRICAL

cdef struct Result:
    double n  # the samples that have a value
    double n_cases
    double carriers  # the sum of absolute values, each counting at most 1
    double case_carriers
    double minority  # the sum of distances from the whole number nearest the mean
    double spread  # the weighted sum of squares about that number
    double score
    double variance  # under the weights alone
    double ratio  # of the true variance to that
    double neighbour  # correlation with the column before, both adjusted
    double skewness  # of the score; for measurements, over that of one residual
    double kurtosis
    double p
    double test
    double beta
    double se
    double ci_low
    double ci_high
    double estimate

cdef struct Cumulants:
    double value
    double first
    double second
    double third
    double information  # `second` less the part that would vanish if the null model were refitted

cdef enum:
    ALWAYS_EXACT = 10
    GROUP = 4  # columns, and covariates, whose products are taken together

cdef double Z_95 = 1.959963984540054
cdef double TAIL = 2  # nearer the mean than this many SDs, the normal distribution serves
cdef double EXACT_SHARE = 0.9  # of the spread, which the carriers must hold
cdef double CONSTANT = 1e-8
cdef double COLLINEAR = 1e-4
cdef double INDEPENDENT = 0.05  # with a ratio this near 1, kinship hardly matters to a column


cdef inline void set_interval(Result *result) noexcept nogil:
    result.ci_low, result.ci_high = result.beta - Z_95 * result.se, result.beta + Z_95 * result.se


cdef inline double penalised(double t, double score, const Cumulants *at) noexcept nogil:
    """Return the log likelihood of an effect `t` with the null model fixed, and Firth's term."""
    return t * score - at.value + log(at.information) / 2


cdef inline double penalised_slope(double score, const Cumulants *at) noexcept nogil:
    return score - at.first + at.third / (2 * at.information)


@cython.final
cdef class Tester:
    """Tests the columns of a tile in turn.

    The residuals are of one of `FAMILIES`. An empirical one takes the values ``atoms[0]``, which
    rise and have variance 1, with the chances ``atoms[1]``. `dispersion` multiplies each score's
    variance. A column with under `min_carriers` gets its moments, and no p-value.

    A score whose variance is d times that of independent residuals gets the cumulant generating
    function K(d t) / d. That keeps its range, and is exact for matched pairs.
    """

    cdef object kept
    cdef PaddedNull null
    cdef Family family
    cdef const float[:, ::1] atoms
    cdef double dispersion, min_carriers, n_samples
    cdef double top, previous_variance, normal_variance, faint_variance
    cdef Py_ssize_t n_carriers
    cdef vec *x
    cdef vec *weighted
    cdef vec *centred
    cdef vec *previous
    cdef double *slopes
    cdef double *previous_slopes
    cdef const vec *weighted_basis
    cdef double[:, ::1] products
    cdef bint is_plain  # `x` is the column itself
    cdef vec *packed_x
    cdef vec *packed_eta
    cdef vec *packed_mean
    cdef vec *packed_softplus
    cdef double[::1] stratum_weight, stratum_cases, stratum_size
    cdef Py_ssize_t[::1] carriers
    cdef Enumeration enumeration

    def __init__(
        self, null, str family, const float[:, ::1] atoms, double dispersion, double min_carriers
    ):
        cdef Py_ssize_t n_padded = len(null.residual)
        if family == "empirical" and (atoms.shape[0] != 2 or not atoms.shape[1]):
            raise ValueError("atoms must be values and their chances")
        self.null = view(null, n_padded)
        cdef float[:, ::1] work = zeros(8, n_padded + 16)
        cdef double[:, ::1] slopes = np.zeros((2, self.null.n_covariates + 1))
        n_rows = (self.null.n_covariates // GROUP + 1) * GROUP
        weighted_basis = zeros(n_rows, n_padded)
        weighted_basis[: self.null.n_covariates] = null.basis * null.fitted[3]
        cdef const float[:, ::1] by_weight = weighted_basis
        self.weighted_basis = <const vec *>&by_weight[0, 0]
        self.products = np.zeros((GROUP, n_rows))
        self.kept = null, work, slopes, weighted_basis
        self.slopes, self.previous_slopes = &slopes[0, 0], &slopes[1, 0]
        self.previous_variance = 1
        self.family, self.atoms, self.dispersion = FAMILIES.index(family), atoms, dispersion
        self.x, self.weighted = <vec *>&work[0, 0], <vec *>&work[1, 0]
        self.centred, self.previous = <vec *>&work[2, 0], <vec *>&work[3, 0]
        self.packed_x, self.packed_eta = <vec *>&work[4, 0], <vec *>&work[5, 0]
        self.packed_mean, self.packed_softplus = <vec *>&work[6, 0], <vec *>&work[7, 0]
        self.carriers = np.empty(n_padded, np.intp)
        outcome, weight = null.fitted[0], null.fitted[3]
        self.stratum_cases, self.stratum_weight, self.stratum_size = np.add.reduceat(
            [outcome, weight, weight > 0], null.bounds[:self.null.n_strata], axis=1, dtype=float
        )
        self.enumeration.null = &self.null
        self.enumeration.cases = &self.stratum_cases[0]
        self.enumeration.sizes = &self.stratum_size[0]
        self.n_samples, self.min_carriers = np.sum(self.stratum_size), min_carriers

    def complete(self, const float[:, ::1] columns, float[:, ::1] out):
        """Fill `out` with the columns as `test` takes them: see `centre`."""
        cdef Py_ssize_t j
        cdef Result result
        if columns.shape[1] != self.null.n * LANES or np.shape(out) != np.shape(columns):
            raise ValueError("the null model and the columns differ in shape")
        with nogil:
            for j in range(columns.shape[0]):
                self.centre(<const vec *>&columns[j, 0], &result)
                memcpy(&out[j, 0], self.x, columns.shape[1] * sizeof(float))

    def test(self, const float[:, ::1] columns, double[:, ::1] out, const double[::1] exact=None):
        """Fill a row of `FIELDS` for each column.

        `exact` has the scores' variances, where the weights alone do not give them. The variance is
        0 where the null model explains the column.
        """
        cdef Py_ssize_t j
        cdef unsigned mode
        cdef Result *result
        cdef bint is_given = exact is not None
        check_shapes(&self.null, columns, out, len(FIELDS))
        if is_given and exact.shape[0] != columns.shape[0]:
            raise ValueError("exact must have an entry for each column")
        with nogil:
            mode = flush_subnormals()
            out[:, :] = NAN
            for j in range(columns.shape[0]):
                result = <Result *>&out[j, 0]
                if j % GROUP == 0:
                    self.multiply(<const vec *>&columns[j, 0], columns.shape[0] - j)
                self.centre(<const vec *>&columns[j, 0], result)
                self.adjust(&self.products[j % GROUP, 0], result)
                result.ratio = exact[j] / result.variance if is_given else 1
                if not result.ratio > COLLINEAR:
                    result.variance = 0
                if result.variance > 0 and result.minority >= self.min_carriers:
                    if self.family != NORMAL:
                        self.judge(result)
                    self.remember(result)
            restore_subnormals(mode)

    cdef void multiply(self, const vec *columns, Py_ssize_t n_columns) noexcept nogil:
        """Set `products` for a group of columns: one by one, reading the basis dominates."""
        cdef Py_ssize_t group, i, j, k, n = self.null.n
        cdef const vec *own[GROUP]
        cdef const vec *basis
        cdef vec sums[GROUP][GROUP]
        cdef vec x
        for j in range(GROUP):
            own[j] = columns + min(j, n_columns - 1) * n
        for group in range((self.null.n_covariates + GROUP - 1) // GROUP):
            basis = self.weighted_basis + group * GROUP * n
            for j in range(GROUP):
                for k in range(GROUP):
                    sums[j][k] = splat(0)
            for i in range(n):
                for j in range(GROUP):
                    x = where(present(own[j][i]), own[j][i])
                    for k in range(GROUP):
                        sums[j][k] += x * basis[k * n + i]
            for j in range(GROUP):
                for k in range(GROUP):
                    self.products[j, group * GROUP + k] = lane_sum(sums[j][k])

    cdef void centre(self, const vec *column, Result *result) noexcept nogil:
        """Count the carriers, and set `x` to the column less its commonest whole number."""
        cdef vec zero = splat(0), one = splat(1), x, share, seen
        cdef vec summed = zero, n = zero, n_cases = zero, carriers = zero, cases = zero, top = zero
        cdef vec minority = zero, spread = zero
        cdef const vec *outcome = self.null.outcome
        cdef const vec *weight = self.null.weight
        cdef vec *out = self.x
        cdef vec *weighted = self.weighted
        cdef Py_ssize_t i, size = self.null.n
        for i in range(size):  # the commonest number is nearly always 0
            x, seen = where(present(column[i]), column[i]), where(present(column[i]), one)
            out[i], weighted[i] = x, x * weight[i]
            share, top = vmin(vabs(x), one), vmax(vabs(x), top)
            summed, minority, spread = summed + x, minority + vabs(x), spread + x * x * weight[i]
            n, n_cases = n + seen, n_cases + seen * outcome[i]
            carriers, cases = carriers + share, cases + share * outcome[i]
        result.n, result.n_cases = lane_sum(n), lane_sum(n_cases)
        cdef float usual = rint(lane_sum(summed) / max(result.n, 1.0))
        if usual:
            minority = top = zero
            for i in range(size):
                x = where(present(column[i]), column[i] - usual)
                out[i], weighted[i] = x, x * weight[i]
                minority, top = minority + vabs(x), vmax(vabs(x), top)
        self.is_plain = result.n == self.n_samples and usual == 0
        if result.n < self.n_samples:
            self.impute(column)
        self.top = lane_max(top)
        result.carriers, result.case_carriers = lane_sum(carriers), lane_sum(cases)
        result.minority = lane_sum(minority)
        result.spread = lane_sum(spread) if self.is_plain else dot(out, weighted, 0, size)

    cdef void impute(self, const vec *column) noexcept nogil:
        """Give NaN its stratum's mean, at which it adds nothing to the score or its variance."""
        cdef Py_ssize_t b, i, first, stop
        cdef const vec *weight = self.null.weight
        cdef vec seen, mean
        for b in range(self.null.n_strata):
            first, stop, seen = start(&self.null, b), start(&self.null, b + 1), splat(0)
            for i in range(first, stop):
                seen += where(present(column[i]), weight[i])
            mean = splat(total(self.weighted, first, stop) / max(lane_sum(seen), 1e-30))
            for i in range(first, stop):
                self.x[i] = choose(
                    present(column[i]), self.x[i], where(less(splat(0), weight[i]), mean)
                )
                self.weighted[i] = self.x[i] * weight[i]

    cdef void adjust(self, const double *products, Result *result) noexcept nogil:
        """Take the moments of what the strata and covariates leave of `x`."""
        cdef Py_ssize_t b, i, k, first, stop, n = self.null.n
        cdef vec *centred = self.centred
        cdef vec *weighted = self.weighted
        cdef const vec *x = self.x
        cdef const vec *weight = self.null.weight
        cdef double within, shared
        cdef const vec *fitted = self.null.mean
        cdef vec mean, left, cube, second = splat(0), third = second, fourth = second
        cdef vec alike = second
        cdef const vec *previous = self.previous
        cdef vec one = splat(1), two = splat(2 * (self.family == BERNOULLI)), six = splat(3) * two
        for b in range(self.null.n_strata):
            first, stop = start(&self.null, b), start(&self.null, b + 1)
            mean = splat(total(weighted, first, stop) / self.stratum_weight[b])
            for i in range(first, stop):
                centred[i] = left = x[i] - mean
                weighted[i] = cube = left * weight[i]
                second, alike = second + cube * left, alike + cube * previous[i]
                cube = cube * left * left
                third += cube * (one - two * fitted[i])
                fourth += cube * left * (one - six * weight[i])
        result.variance = within = lane_sum(second)
        result.skewness = lane_sum(third) / (within * sqrt(within))
        result.kurtosis = lane_sum(fourth) / (within * within)
        shared = lane_sum(alike)
        for k in range(self.null.n_covariates):
            self.slopes[k] = (
                products[k] if self.is_plain else dot(weighted, self.null.basis + k * n, 0, n)
            )
            result.variance -= self.slopes[k] * self.slopes[k]
            shared -= self.slopes[k] * self.previous_slopes[k]
        if not max(CONSTANT * result.spread, COLLINEAR * within) < result.variance < INFINITY:
            result.variance = 0
            return
        result.score = precise_dot(x, self.null.residual, n)
        result.neighbour = shared / sqrt(result.variance * self.previous_variance)

    cdef void remember(self, Result *result) noexcept nogil:
        self.previous, self.centred = self.centred, self.previous
        self.previous_slopes, self.slopes = self.slopes, self.previous_slopes
        self.previous_variance = result.variance

    cdef const float *project(self) noexcept nogil:
        """Return what the strata and covariates leave of `x`; valid only at the carriers."""
        cdef Py_ssize_t c, k, i, done = -1, n = self.null.n
        cdef vec left
        for c in range(self.n_carriers):
            i = <size_t>self.carriers[c] // LANES
            if i > done:
                left, done = self.centred[i], i
                for k in range(self.null.n_covariates):
                    left -= splat(self.slopes[k]) * self.null.basis[k * n + i]
                self.weighted[i] = left
        return <const float *>self.weighted

    cdef void judge(self, Result *result) noexcept nogil:
        """Fill the p-value and the effect, each by the cheapest method that holds."""
        cdef double dispersion = self.dispersion * result.ratio, held
        cdef double score = fabs(result.score), z = score / sqrt(dispersion * result.variance)
        cdef bint far = z > TAIL, is_count = self.family != EMPIRICAL
        result.p, result.test = erfc(z * M_SQRT1_2), 0
        result.beta, result.estimate = result.score / (dispersion * result.variance), 0
        result.se = 1 / sqrt(dispersion * result.variance)
        set_interval(result)
        if not (far or is_count):
            return
        if not self.find_carriers(self.null.n * LANES if far else <Py_ssize_t>MAX_EXACT):
            return
        held = self.pack(result) / result.spread
        if is_count:
            self.estimate(result, dispersion)
        if (
            self.family == BERNOULLI
            and self.n_carriers <= (MAX_EXACT if far else ALWAYS_EXACT)
            and held >= EXACT_SHARE
            and fabs(result.ratio - 1) < INDEPENDENT
        ):
            result.p = exact_tail(
                &self.enumeration, <float *>self.x, self.top, &self.carriers[0], self.n_carriers
            )
            result.test = 2
        elif far:
            result.p = min(self.tail(score, dispersion) + self.tail(-score, dispersion), 1.0)
            result.test = 1

    cdef void estimate(self, Result *result, double dispersion) noexcept nogil:
        """Fill Firth's effect with the null model held fixed; for few carriers, its profile."""
        cdef Cumulants at
        cdef double level
        result.beta, result.estimate = self.solve(result.score, True, &at), 1
        result.se = sqrt(dispersion / at.second)
        set_interval(result)
        if self.n_carriers <= MAX_EXACT:
            level = penalised(result.beta, result.score, &at) - dispersion * Z_95 * Z_95 / 2
            result.ci_low = self.profile(result, result.ci_low, level)
            result.ci_high = self.profile(result, result.ci_high, level)
        result.beta /= dispersion
        result.se /= dispersion
        result.ci_low /= dispersion
        result.ci_high /= dispersion

    cdef bint find_carriers(self, Py_ssize_t limit) noexcept nogil:
        """List the places whose `x` does not round to level 0, unless there are over `limit`."""
        cdef vec smallest = splat(self.top / (2 * LEVELS))
        cdef Py_ssize_t i, found = 0
        cdef unsigned bits
        for i in range(self.null.n):
            bits = lane_bits(less(smallest, vabs(self.x[i])))
            while bits:
                self.carriers[found] = i * LANES + lowest_bit(bits)
                found += 1
                bits &= bits - 1
            if found > limit:
                return False
        self.n_carriers = found
        return True

    cdef double pack(self, const Result *result) noexcept nogil:
        """Put the carriers side by side, and return their part of the spread.

        All others add little each, so their part of the score is taken as normal.
        """
        cdef float *x = <float *>self.packed_x
        cdef float *eta = <float *>self.packed_eta
        cdef const float *adjusted = self.project()
        cdef double spread = 0, weight, own = 0
        cdef Py_ssize_t c, place
        cdef vec small
        self.packed_x[self.n_carriers // LANES] = splat(0)
        for c in range(self.n_carriers):
            place = self.carriers[c]
            x[c], eta[c] = adjusted[place], (<const float *>self.null.eta)[place]
            weight = (<const float *>self.null.weight)[place]
            own += weight * x[c] * x[c]
            spread += weight * (<float *>self.x)[place] * (<float *>self.x)[place]
        for c in range((self.n_carriers + LANES - 1) // LANES):
            small = vexp(-vabs(self.packed_eta[c]))
            self.packed_mean[c] = (
                vexp(self.packed_eta[c])
                if self.family == POISSON
                else logistic(self.packed_eta[c], small)
            )
            self.packed_softplus[c] = softplus(self.packed_eta[c], small)
        # A floor leaves every score a saddlepoint, even at the edge of the carriers' range.
        self.normal_variance = max(result.variance - own, 1e-4 * result.variance)
        self.faint_variance = min(max(result.spread - spread, 1e-7 * spread), self.normal_variance)
        return spread

    cdef void cumulants(self, double t, Cumulants *at) noexcept nogil:
        """Evaluate the score's cumulant generating function and three derivatives at `t`."""
        cdef vec x, value = splat(0), first = value, second = value, third = value
        cdef Terms own
        cdef Py_ssize_t i
        for i in range((self.n_carriers + LANES - 1) // LANES):
            x = self.packed_x[i]
            if self.family == BERNOULLI:
                own = bernoulli(
                    splat(t) * x, self.packed_eta[i], self.packed_mean[i], self.packed_softplus[i]
                )
            elif self.family == POISSON:
                own = poisson(splat(t) * x, self.packed_mean[i])
            else:
                own = empirical(
                    splat(t) * x, &self.atoms[0, 0], &self.atoms[1, 0], self.atoms.shape[1]
                )
            value += own.value
            first += x * own.first
            second += x * x * own.second
            third += x * x * x * own.third
        at.value = lane_sum(value) + self.normal_variance * t * t / 2
        at.first = lane_sum(first) + self.normal_variance * t
        at.second = at.information = lane_sum(second)
        at.second += self.normal_variance
        at.information += self.faint_variance
        at.third = lane_sum(third)

    cdef double solve(self, double score, bint firth, Cumulants *at) noexcept nogil:
        """Return the saddlepoint of `score`.

        That is also the effect's estimate with the null model held fixed; `firth` adds Firth's
        term to it.
        """
        cdef double t = 0, low = -INFINITY, high = INFINITY, step
        for _ in range(100):
            self.cumulants(t, at)
            step = (penalised_slope(score, at) if firth else score - at.first) / at.second
            if min(fabs(step), high - low) * sqrt(at.second) < 1e-3:
                break
            if step > 0:
                low = t
            else:
                high = t
            t += copysign(min(fabs(step), fabs(t) + 2 / self.top), step)
            if not low < t < high:
                t = (low + high) / 2
        return t

    cdef double profile(self, const Result *result, double t, double level) noexcept nogil:
        """Return the effect on the side of `t` at which the penalised likelihood is `level`."""
        cdef Cumulants at
        cdef double step, max_step
        for _ in range(30):
            self.cumulants(t, &at)
            step = (level - penalised(t, result.score, &at)) / penalised_slope(result.score, &at)
            max_step = fabs(t - result.beta) / 2
            t += max(min(step, max_step), -max_step)
            if fabs(step) < 0.02 * result.se:
                break
        return t

    cdef double tail(self, double score, double dispersion) noexcept nogil:
        """Return the chance of a score beyond this one, by Barndorff-Nielsen's formula."""
        cdef Cumulants at
        cdef double t = self.solve(score, False, &at)
        cdef double w = sqrt(max(2 * (t * score - at.value) / dispersion, 1e-6))
        cdef double v = fabs(t) * sqrt(at.second / dispersion)
        return erfc((w + log(v / w) / w) * M_SQRT1_2) / 2
