"""Score tests of columns against a null model, with exact and saddlepoint tails."""

cimport cython
from libc.math cimport INFINITY, M_SQRT1_2, NAN, copysign, erfc, exp, fabs, log, rint, sqrt
from libc.string cimport memcpy, memset

from cnvlib_ext.simd cimport (
    LANES, choose, flush_subnormals, lane_bits, lane_max, lane_sum, less, present,
    restore_subnormals, splat, vabs, vec, vexp, vlog, vmax, vmin, where,
)
from cnvlib_ext.padded cimport PaddedNull, check_shapes, start, view
from cnvlib_ext.sums cimport dot, precise_dot, total

import numpy as np

from cnvlib_ext.memory import zeros

cdef extern from *:
    int lowest_bit "__builtin_ctz"(unsigned bits) noexcept nogil

FIELDS = (
    "carriers", "case_carriers", "minority", "spread", "score", "variance", "neighbour",
    "other_score", "p", "test", "beta", "se", "ci_low", "ci_high", "estimate",
)
TESTS = ("score", "saddlepoint", "exact")
ESTIMATES = ("one step", "approximate firth")

cdef struct Result:
    double carriers  # the sum of absolute values, each counting at most 1
    double case_carriers
    double minority  # the sum of distances from the whole number nearest the mean
    double spread  # the weighted sum of squares about that number
    double score
    double variance
    double neighbour  # correlation with the column before, both adjusted
    double other_score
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
    LEVELS = 8  # the exact test rounds values to eighths of the largest
    ALWAYS_EXACT = 10
    MAX_EXACT = 32
    WIDTH = LEVELS * MAX_EXACT + 1

cdef double Z_95 = 1.959963984540054
cdef double TAIL = 2  # nearer the mean than this many SDs, the normal distribution serves
cdef double EXACT_SHARE = 0.9  # of the spread, which the carriers must hold
cdef double CONSTANT = 1e-8
cdef double COLLINEAR = 1e-4


cdef inline vec softplus(vec eta, vec small) noexcept nogil:
    """Return log(1 + exp(eta)), given exp(-|eta|)."""
    return vmax(eta, splat(0)) + vlog(splat(1) + small)


cdef inline vec logistic(vec eta, vec small) noexcept nogil:
    return choose(less(eta, splat(0)), small, splat(1)) / (splat(1) + small)


cdef inline void set_interval(Result *result) noexcept nogil:
    result.ci_low, result.ci_high = result.beta - Z_95 * result.se, result.beta + Z_95 * result.se


cdef inline double penalised(double t, double score, const Cumulants *at) noexcept nogil:
    """Return the log likelihood of an effect `t` with the null model fixed, and Firth's term."""
    return t * score - at.value + log(at.information) / 2


cdef inline double penalised_slope(double score, const Cumulants *at) noexcept nogil:
    return score - at.first + at.third / (2 * at.information)


@cython.final
cdef class Tester:
    """Tests the columns of a tile in turn; `dispersion` multiplies each score's variance."""

    cdef object kept
    cdef PaddedNull null
    cdef bint binary
    cdef double dispersion, top, previous_variance, normal_variance, faint_variance
    cdef Py_ssize_t n_carriers
    cdef vec *x
    cdef vec *weighted
    cdef vec *centred
    cdef vec *previous
    cdef double *slopes
    cdef double *previous_slopes
    cdef vec *packed_x
    cdef vec *packed_eta
    cdef vec *packed_mean
    cdef vec *packed_softplus
    cdef const vec *other
    cdef double[::1] stratum_weight, stratum_cases, stratum_size
    cdef Py_ssize_t[::1] carriers
    cdef double table[MAX_EXACT + 1][WIDTH]

    def __init__(self, null, const float[::1] other, bint binary, double dispersion):
        cdef Py_ssize_t n_padded = other.shape[0]
        self.null = view(null, n_padded)
        cdef float[:, ::1] work = zeros(8, n_padded + 16)
        cdef double[:, ::1] slopes = np.zeros((2, self.null.n_covariates + 1))
        self.kept = null, other, work, slopes
        self.slopes, self.previous_slopes = &slopes[0, 0], &slopes[1, 0]
        self.previous_variance = 1
        self.other, self.binary, self.dispersion = <const vec *>&other[0], binary, dispersion
        self.x, self.weighted = <vec *>&work[0, 0], <vec *>&work[1, 0]
        self.centred, self.previous = <vec *>&work[2, 0], <vec *>&work[3, 0]
        self.packed_x, self.packed_eta = <vec *>&work[4, 0], <vec *>&work[5, 0]
        self.packed_mean, self.packed_softplus = <vec *>&work[6, 0], <vec *>&work[7, 0]
        self.carriers = np.empty(n_padded, np.intp)
        outcome, weight = null.fitted[0], null.fitted[3]
        self.stratum_cases, self.stratum_weight, self.stratum_size = np.add.reduceat(
            [outcome, weight, weight > 0], null.bounds[:self.null.n_strata], axis=1, dtype=float
        )

    def test(self, const float[:, ::1] columns, double[:, ::1] out):
        """Fill a row of `FIELDS` for each column; NaN counts as the column's mean.

        `p` and what follows it are filled only for a binary outcome, and `other_score`, the sum of
        products with `other`, only otherwise.
        The variance is 0 where the null model explains the column.
        """
        cdef Py_ssize_t j
        cdef unsigned mode
        cdef Result *result
        check_shapes(&self.null, columns, out, len(FIELDS))
        with nogil:
            mode = flush_subnormals()
            out[:, :] = NAN
            for j in range(columns.shape[0]):
                result = <Result *>&out[j, 0]
                self.centre(<const vec *>&columns[j, 0], result)
                self.adjust(result)
                if result.variance > 0:
                    if self.binary:
                        self.judge(result)
                    self.remember(result)
            restore_subnormals(mode)

    cdef void centre(self, const vec *column, Result *result) noexcept nogil:
        """Count the carriers, and set `x` to the column less its commonest whole number."""
        cdef vec zero = splat(0), one = splat(1), x, share
        cdef vec summed = zero, seen = zero, carriers = zero, cases = zero, top = zero
        cdef Py_ssize_t i
        for i in range(self.null.n):
            x = where(present(column[i]), column[i])
            share = vmin(vabs(x), one)
            summed += x
            seen += where(present(column[i]), one)
            carriers += share
            cases += share * self.null.outcome[i]
        cdef double mean = lane_sum(summed) / max(lane_sum(seen), 1.0)
        cdef vec usual = splat(rint(mean)), filler = splat(mean), minority = zero
        for i in range(self.null.n):
            x = choose(present(column[i]), column[i], filler) - usual
            x = where(less(zero, self.null.weight[i]), x)
            self.x[i], self.weighted[i] = x, x * self.null.weight[i]
            minority += vabs(x)
            top = vmax(vabs(x), top)
        self.top = lane_max(top)
        result.carriers, result.case_carriers = lane_sum(carriers), lane_sum(cases)
        result.minority = lane_sum(minority)
        result.spread = dot(self.x, self.weighted, 0, self.null.n)

    cdef void adjust(self, Result *result) noexcept nogil:
        """Take the moments of what the strata and covariates leave of `x`."""
        cdef Py_ssize_t b, i, k, first, stop, n = self.null.n
        cdef vec *centred = self.centred
        cdef vec *weighted = self.weighted
        cdef const vec *x = self.x
        cdef const vec *weight = self.null.weight
        cdef double within, shared
        cdef vec mean
        for b in range(self.null.n_strata):
            first, stop = start(&self.null, b), start(&self.null, b + 1)
            mean = splat(total(weighted, first, stop) / self.stratum_weight[b])
            for i in range(first, stop):
                centred[i] = x[i] - mean
                weighted[i] = centred[i] * weight[i]
        result.variance = within = dot(weighted, centred, 0, n)
        shared = dot(weighted, self.previous, 0, n)
        for k in range(self.null.n_covariates):
            self.slopes[k] = dot(weighted, self.null.basis + k * n, 0, n)
            result.variance -= self.slopes[k] * self.slopes[k]
            shared -= self.slopes[k] * self.previous_slopes[k]
        if not max(CONSTANT * result.spread, COLLINEAR * within) < result.variance < INFINITY:
            result.variance = 0
            return
        result.score = precise_dot(x, self.null.residual, n)
        if not self.binary:
            result.other_score = dot(centred, self.other, 0, n)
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
        cdef double score = fabs(result.score) / sqrt(self.dispersion)
        cdef double z = score / sqrt(result.variance), held, level
        cdef bint far = z > TAIL
        cdef Cumulants at
        result.p, result.test = erfc(z * M_SQRT1_2), 0
        result.beta, result.estimate = result.score / result.variance, 0
        result.se = sqrt(self.dispersion / result.variance)
        set_interval(result)
        if not self.find_carriers(self.null.n * LANES if far else <Py_ssize_t>MAX_EXACT):
            return
        held = self.pack(result) / result.spread
        result.beta, result.estimate = self.solve(result.score, True, &at), 1
        result.se = sqrt(self.dispersion / at.second)
        set_interval(result)
        if self.n_carriers <= MAX_EXACT:
            level = penalised(result.beta, result.score, &at) - self.dispersion * Z_95 * Z_95 / 2
            result.ci_low = self.profile(result, result.ci_low, level)
            result.ci_high = self.profile(result, result.ci_high, level)
        if self.n_carriers <= (MAX_EXACT if far else ALWAYS_EXACT) and held >= EXACT_SHARE:
            result.p, result.test = self.exact(), 2
        elif far:
            result.p, result.test = min(self.tail(score) + self.tail(-score), 1.0), 1

    cdef bint find_carriers(self, Py_ssize_t most) noexcept nogil:
        """List the places whose `x` does not round to level 0, unless there are over `most`."""
        cdef vec least = splat(self.top / (2 * LEVELS))
        cdef Py_ssize_t i, found = 0
        cdef unsigned bits
        for i in range(self.null.n):
            bits = lane_bits(less(least, vabs(self.x[i])))
            while bits:
                self.carriers[found] = i * LANES + lowest_bit(bits)
                found += 1
                bits &= bits - 1
            if found > most:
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
            self.packed_mean[c] = logistic(self.packed_eta[c], small)
            self.packed_softplus[c] = softplus(self.packed_eta[c], small)
        # A floor leaves every score a saddlepoint, even at the edge of the carriers' range.
        self.normal_variance = max(result.variance - own, 1e-4 * result.variance)
        self.faint_variance = min(max(result.spread - spread, 1e-7 * spread), self.normal_variance)
        return spread

    cdef void cumulants(self, double t, Cumulants *at) noexcept nogil:
        """Evaluate the score's cumulant generating function and three derivatives at `t`."""
        cdef vec one = splat(1), tilt = splat(t), x, eta, small, mean, variance
        cdef vec value = splat(0), first = value, second = value, third = value
        cdef Py_ssize_t i
        for i in range((self.n_carriers + LANES - 1) // LANES):
            x = self.packed_x[i]
            eta = self.packed_eta[i] + tilt * x
            small = vexp(-vabs(eta))
            mean = logistic(eta, small)
            variance = x * x * mean * (one - mean)
            value += softplus(eta, small) - self.packed_softplus[i] - tilt * x * self.packed_mean[i]
            first += x * (mean - self.packed_mean[i])
            second += variance
            third += variance * x * (one - mean - mean)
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

    cdef double tail(self, double score) noexcept nogil:
        """Return the chance of a score beyond this one, by Barndorff-Nielsen's formula."""
        cdef Cumulants at
        cdef double t = self.solve(score, False, &at)
        cdef double w = sqrt(max(2 * (t * score - at.value), 1e-6)), v = fabs(t) * sqrt(at.second)
        return erfc((w + log(v / w) / w) * M_SQRT1_2) / 2

    cdef double exact(self) noexcept nogil:
        """Return the chance that the cases' sum of levels lies at least this far from its mean."""
        cdef int levels[MAX_EXACT]
        cdef Py_ssize_t c, first = 0, stop, b = 0, v, origin = 0, width = 1
        cdef double observed = 0, mean = 0, p = 0
        for c in range(self.n_carriers):
            levels[c] = <int>rint(LEVELS * (<float *>self.x)[self.carriers[c]] / self.top)
            observed += levels[c] * (<const float *>self.null.outcome)[self.carriers[c]]
            origin += max(-levels[c], 0)
            width += abs(levels[c])
        memset(self.table[0], 0, width * sizeof(double))
        self.table[0][origin] = 1
        while first < self.n_carriers:
            while self.null.bounds[b + 1] <= self.carriers[first]:
                b += 1
            stop = first
            while stop < self.n_carriers and self.carriers[stop] < self.null.bounds[b + 1]:
                stop += 1
            self.add_stratum(b, &self.carriers[first], levels + first, stop - first, width)
            first = stop
        for v in range(width):
            mean += v * self.table[0][v]
        for v in range(width):
            if fabs(v - mean) >= fabs(observed + origin - mean) - 1e-3:
                p += self.table[0][v]
        return min(p, 1.0)

    cdef void add_stratum(
        self, Py_ssize_t b, Py_ssize_t *places, int *levels, Py_ssize_t n, Py_ssize_t width
    ) noexcept nogil:
        """Add one stratum's carriers to the distribution in `table[0]`, given its number of cases.

        Row k of the table holds the outcomes in which k of these carriers are cases. The others'
        cases are binomial, so without covariates the result is hypergeometric.
        """
        cdef double cases = self.stratum_cases[b], others = self.stratum_size[b] - n
        cdef double expected = cases, odds, factor = 1, whole = 0
        cdef double mixed[WIDTH]
        cdef Py_ssize_t c, k, v
        for c in range(n):
            odds = exp((<const float *>self.null.eta)[places[c]])
            expected -= odds / (1 + odds)
            memset(self.table[c + 1], 0, width * sizeof(double))
            for k in range(c, -1, -1):
                for v in range(max(-levels[c], 0), width - max(levels[c], 0)):
                    self.table[k + 1][v + levels[c]] += odds * self.table[k][v]
        odds = max(expected, 1e-6) / max(others - expected, 1e-6)
        memset(mixed, 0, width * sizeof(double))
        for k in range(<Py_ssize_t>max(cases - others, 0), min(<Py_ssize_t>cases, n) + 1):
            for v in range(width):
                mixed[v] += factor * self.table[k][v]
            factor *= (cases - k) / ((others - cases + k + 1) * odds)
        for v in range(width):
            whole += mixed[v]
        for v in range(width):
            mixed[v] /= whole
        memcpy(self.table[0], mixed, width * sizeof(double))
