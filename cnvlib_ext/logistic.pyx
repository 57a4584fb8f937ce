"""Logistic regression on strata, covariates and one column at a time: plain, or Firth's.

Everything is computed as a change from the null model, whose score is known in float64. Rounding
errors in float32 then shrink with the effect, and small effects keep their relative precision.
"""

cimport cython
from libc.math cimport INFINITY, NAN, log, sqrt
from libc.string cimport memcpy, memset

from cnvlib_ext.simd cimport (
    LANES, choose, flush_subnormals, lane_max, lane_sum, less, mask, present, restore_subnormals,
    splat, vabs, vclip, vec, vexp, vlog, vmax, where,
)
from cnvlib_ext.padded cimport PaddedNull, check_shapes, start, view
from cnvlib_ext.sums cimport dot, precise_dot, total

import numpy as np

from cnvlib_ext.memory import zeros

FIELDS = ("beta", "se", "ci_low", "ci_high")

cdef enum:
    MAX_STEPS = 100

cdef double LONGEST_STEP = 4  # of any sample's log odds
cdef double EMPTY = 1e-20  # the weight of a stratum in which no sample has a value
cdef double SINGULAR = 1e-6
cdef double SEPARATED = 1e-5  # of the information under the null
cdef double HALF_CHI2_95 = 1.920729410347062


cdef inline vec less_one(vec x, vec exp_x) noexcept nogil:
    """Return exp(x) - 1, precise near 0."""
    cdef vec series = (x * splat(1.0 / 720) + splat(1.0 / 120)) * x + splat(1.0 / 24)
    series = (((series * x + splat(1.0 / 6)) * x + splat(0.5)) * x + splat(1)) * x
    return choose(less(vabs(x), splat(0.25)), series, exp_x - splat(1))


@cython.final
cdef class Fitter:
    """Fits the columns of a tile in turn, by Newton's method from the null model."""

    cdef object kept
    cdef PaddedNull null
    cdef bint firth
    cdef Py_ssize_t k  # covariates and the column, which comes last
    cdef double beta, null_score, objective, information
    cdef const vec *column
    cdef vec *x
    cdef vec *null_residual
    cdef vec *shift  # of the log odds from the null
    cdef vec *best_shift
    cdef vec *move
    cdef vec *mean
    cdef vec *weight
    cdef vec *excess  # the null residual less the present one
    cdef vec *centred
    cdef vec *products
    cdef double[:, ::1] factor  # Cholesky's, of the information with the strata absorbed
    cdef double[::1] step, stratum_weight, stratum_step

    def __init__(self, null, bint firth):
        cdef Py_ssize_t n_padded = len(null.residual)
        self.null, self.firth = view(null, n_padded), firth
        self.k = self.null.n_covariates + 1
        # An odd number of cache lines between rows keeps them out of each other's cache sets.
        buffer = zeros(8 + self.k, n_padded + 16)
        buffer[1, :n_padded] = null.residual
        cdef float[:, ::1] work = buffer
        cdef float[::1] products = zeros(1, self.k * self.k * LANES)[0]
        self.kept = null, work, products
        self.x, self.null_residual = <vec *>&work[0, 0], <vec *>&work[1, 0]
        self.shift, self.best_shift = <vec *>&work[2, 0], <vec *>&work[3, 0]
        self.move, self.mean = <vec *>&work[4, 0], <vec *>&work[5, 0]
        self.weight, self.excess = <vec *>&work[6, 0], <vec *>&work[7, 0]
        self.centred, self.products = <vec *>&work[8, 0], <vec *>&products[0]
        self.factor, self.step = np.zeros((self.k, self.k)), np.zeros(self.k)
        self.stratum_weight, self.stratum_step = np.zeros((2, self.null.n_strata))

    def fit(self, const float[:, ::1] columns, double[:, ::1] out):
        """Fill a row of `FIELDS` for each column, leaving out samples where it is NaN.

        Only Firth's fit has an interval, the profile's. What does not converge is NaN.
        """
        cdef Py_ssize_t j
        cdef unsigned mode
        check_shapes(&self.null, columns, out, len(FIELDS))
        with nogil:
            mode = flush_subnormals()
            out[:, :] = NAN
            for j in range(columns.shape[0]):
                self.fit_column(<const vec *>&columns[j, 0], &out[j, 0])
            restore_subnormals(mode)

    cdef inline vec *row(self, Py_ssize_t j) noexcept nogil:
        return self.centred + j * (self.null.n + 16 // LANES)

    cdef void fit_column(self, const vec *column, double *out) noexcept nogil:
        cdef Py_ssize_t i, side, size = self.null.n * sizeof(vec)
        cdef double level
        self.column, self.beta = column, 0
        for i in range(self.null.n):
            self.x[i] = where(present(column[i]), column[i])
        self.null_score = precise_dot(self.x, self.null.residual, self.null.n)
        memset(self.shift, 0, size)
        if not self.climb(0, 0):
            return
        out[0], out[1] = self.beta, 1 / sqrt(self.information)
        if not self.firth:
            return
        level = self.objective - HALF_CHI2_95
        memcpy(self.best_shift, self.shift, size)
        for side in range(2):
            self.beta = out[0]
            memcpy(self.shift, self.best_shift, size)
            if self.climb(2 * side - 1, level):
                out[2 + side] = self.beta

    cdef bint climb(self, int side, double level) noexcept nogil:
        """Go to the maximum, or to where the profile falls to `level` on one `side` of it."""
        cdef double size, scale, last_size = INFINITY, last_step = 0, at_null = 0
        cdef double tolerance = 3e-4 if side else 5e-5
        cdef Py_ssize_t i, turn, last = self.k - 1
        cdef vec by
        for turn in range(MAX_STEPS):
            self.evaluate()
            if not self.factorise():
                return False
            self.information = self.factor[last, last] * self.factor[last, last]
            if turn == 0:
                at_null = self.information
            if not (self.penalise() if self.firth else self.information > SEPARATED * at_null):
                return False
            self.solve(side, level)
            size = self.plan_move()
            if size < tolerance:
                self.beta += self.step[last]
                return True
            scale = min(1.0, LONGEST_STEP / size)
            if self.step[last] * last_step < 0:  # it overshot: make sure that the swings die down
                scale = min(scale, last_size / (2 * size))
            by, last_size, last_step = splat(scale), scale * size, self.step[last]
            self.beta += scale * last_step
            for i in range(self.null.n):
                self.shift[i] += by * self.move[i]
        return False

    cdef void evaluate(self) noexcept nogil:
        """Set the weights and residuals at `shift`, and for Firth's fit the log likelihood."""
        cdef vec one = splat(1), lost = splat(0), shift, odds, norm, inverse, weight, before
        cdef mask seen
        cdef Py_ssize_t i
        for i in range(self.null.n):
            seen, before = present(self.column[i]), self.null.mean[i]
            shift = vclip(self.shift[i], splat(-40), splat(40))
            odds = vexp(shift)
            norm = (one - before) + before * odds
            inverse = one / norm
            weight = self.null.weight[i] * inverse
            self.weight[i] = where(seen, weight * (odds * inverse))
            self.excess[i] = choose(seen, weight * less_one(shift, odds), self.null_residual[i])
            if self.firth:
                self.mean[i] = before * odds * inverse
                lost += choose(seen, vlog(norm) - before * shift, self.null_residual[i] * shift)
                lost += self.null_residual[i] * (self.shift[i] - shift)  # what the clip hides
        self.objective = self.beta * self.null_score - lane_sum(lost)

    cdef void centre(self) noexcept nogil:
        """Absorb the strata: take their weighted means from the covariates and the column."""
        cdef Py_ssize_t b, j, i, first, stop
        cdef const vec *source
        cdef vec *target
        cdef vec mean
        for b in range(self.null.n_strata):
            first, stop = start(&self.null, b), start(&self.null, b + 1)
            self.stratum_weight[b] = max(total(self.weight, first, stop), EMPTY)
            for j in range(self.k):
                source = self.x
                if j < self.k - 1:
                    source = self.null.basis + j * self.null.n
                target = self.row(j)
                mean = splat(dot(source, self.weight, first, stop) / self.stratum_weight[b])
                for i in range(first, stop):
                    target[i] = source[i] - mean

    cdef void multiply(self) noexcept nogil:
        """Sum the weighted products of the rows, four vectors at a time to stay in cache."""
        cdef Py_ssize_t block, i, j, k = self.k, stride = self.row(1) - self.row(0)
        cdef vec *products = self.products
        cdef const vec *weight
        cdef const vec *rows
        cdef const vec *z
        cdef vec a, b, c, d
        memset(products, 0, k * k * sizeof(vec))
        for block in range(self.null.n // 4):
            weight, rows = self.weight + 4 * block, self.centred + 4 * block
            for i in range(k):
                z = rows + i * stride
                a, b, c, d = weight[0] * z[0], weight[1] * z[1], weight[2] * z[2], weight[3] * z[3]
                for j in range(i + 1):
                    z = rows + j * stride
                    products[i * k + j] += a * z[0] + b * z[1] + c * z[2] + d * z[3]

    cdef bint factorise(self) noexcept nogil:
        """Set `factor` under the present weights; False if the information is singular."""
        cdef Py_ssize_t i, j, m
        cdef double entry, left
        self.centre()
        self.multiply()
        for i in range(self.k):
            for j in range(i + 1):
                left = entry = lane_sum(self.products[i * self.k + j])
                for m in range(j):
                    left -= self.factor[i, m] * self.factor[j, m]
                if j < i:
                    self.factor[i, j] = left / self.factor[j, j]
                elif left > SINGULAR * entry:
                    self.factor[i, i] = sqrt(left)
                else:
                    return False
        return True

    cdef bint penalise(self) noexcept nogil:
        """Add Firth's penalty: each sample also counts as half its leverage in either class."""
        cdef Py_ssize_t b, i, j, m, k = self.k
        cdef vec *solved = self.products
        cdef vec leverage, base, value
        for j in range(k):
            self.objective += log(self.factor[j, j])
            self.step[j] = 1 / self.factor[j, j]
        for b in range(self.null.n_strata):
            self.objective += log(self.stratum_weight[b]) / 2
            base = splat(1 / self.stratum_weight[b])
            for i in range(start(&self.null, b), start(&self.null, b + 1)):
                leverage = base
                for j in range(k):
                    value = self.row(j)[i]
                    for m in range(j):
                        value -= splat(self.factor[j, m]) * solved[m]
                    solved[j] = value * splat(self.step[j])
                    leverage += solved[j] * solved[j]
                leverage = leverage * self.weight[i]
                self.excess[i] += leverage * (self.mean[i] - splat(0.5))
                self.weight[i] += leverage * self.weight[i]
        return self.factorise()

    cdef void solve(self, int side, double level) noexcept nogil:
        """Set Newton's step, or with a `side` Venzon and Moolgavkar's towards the profile's end."""
        cdef Py_ssize_t b, j, m, last = self.k - 1
        cdef double value, gain = 0
        for b in range(self.null.n_strata):
            value = -total(self.excess, start(&self.null, b), start(&self.null, b + 1))
            if self.stratum_weight[b] <= EMPTY:
                value = 0
            self.stratum_step[b] = value / self.stratum_weight[b]
            gain += value * self.stratum_step[b]
        for j in range(self.k):
            value = self.null_score if j == last else 0
            value -= dot(self.row(j), self.excess, 0, self.null.n)
            for m in range(j):
                value -= self.factor[j, m] * self.step[m]
            self.step[j] = value / self.factor[j, j]
            gain += self.step[j] * self.step[j]
        if side:
            self.step[last] += side * sqrt(max(2 * (self.objective - level) + gain, 0.0))
        for j in range(last, -1, -1):
            for m in range(j + 1, self.k):
                self.step[j] -= self.factor[m, j] * self.step[m]
            self.step[j] /= self.factor[j, j]

    cdef double plan_move(self) noexcept nogil:
        """Set `move` to the step's change in each sample's log odds, and return the largest."""
        cdef Py_ssize_t b, i, j
        cdef vec *move = self.move
        cdef const vec *row
        cdef vec by, top = splat(0)
        for b in range(self.null.n_strata):
            by = splat(self.stratum_step[b])
            for i in range(start(&self.null, b), start(&self.null, b + 1)):
                move[i] = by
        for j in range(self.k):
            row, by = self.row(j), splat(self.step[j])
            for i in range(self.null.n):
                move[i] += by * row[i]
        for i in range(self.null.n):
            top = vmax(where(present(self.column[i]), vabs(move[i])), top)
        return lane_max(top)
