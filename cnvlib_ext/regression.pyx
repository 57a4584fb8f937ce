"""Robust regression of many columns at once, and its residuals.

Columns are the vector lanes. A row's terms are its `design` row, then one for its `group`, if that
is not negative.
"""

from cnvlib_ext.rows cimport PANEL, STRIPE, check_rows, gather, vectors_in
from cnvlib_ext.simd cimport (
    LANES, load, present, splat, store, vclip, vec, vlog, vmax, vmin, vsqrt, where,
)

cdef enum:
    TERM_LIMIT = 320

PANEL_WIDTH = PANEL * LANES
cdef float clip_sds = 2.5  # residuals count up to this many SDs (Huber)
cdef float CLIPPED_VARIANCE = 0.955  # of a standard normal


cdef int check_terms(
    Py_ssize_t rows, const float[:, ::1] design, const Py_ssize_t[::1] group, Py_ssize_t terms
) except -1:
    if design.shape[0] != rows or group.shape[0] != rows or design.shape[1] > terms:
        raise ValueError("the design does not fit the rows")
    for i in range(rows):
        if design.shape[1] + group[i] >= terms:
            raise ValueError("a group has no term")
    return 0


cdef void newton_step(
    const vec *y, const float[:, ::1] design, const Py_ssize_t[::1] group,
    const float[:, ::1] row_weights, const float[:, ::1] inverse_gram, const float[::1] penalty,
    vec *coefficients, vec sd, vec *count, vec *summed,
) noexcept nogil:
    """Improve `coefficients`; `summed` gets the squares of the clipped residuals before that.

    The largest counts no more than the largest of so many normal ones would, or among few rows a
    CNV would hide in the noise that it causes.
    """
    cdef Py_ssize_t dense = design.shape[1], terms = penalty.shape[0], i, k, other
    cdef vec gradient[TERM_LIMIT]
    cdef vec squares = splat(0), seen = splat(0), largest = splat(0), residual, step, square, usual
    cdef vec bound = sd * clip_sds
    cdef const float *row
    for k in range(terms):
        gradient[k] = coefficients[k] * -penalty[k]
    for i in range(design.shape[0]):
        row, residual = &design[i, 0], y[i]
        for k in range(dense):
            residual = residual - coefficients[k] * row[k]
        if group[i] >= 0:
            residual = residual - coefficients[dense + group[i]]
        seen = seen + where(present(residual), splat(1))
        residual = where(present(residual), vclip(residual * row_weights[i, 0], -bound, bound))
        square = vmin(residual * residual * row_weights[i, 1], bound * bound)
        squares, largest = squares + square, vmax(square, largest)
        residual = residual * row_weights[i, 0]
        for k in range(dense):
            gradient[k] = gradient[k] + residual * row[k]
        if group[i] >= 0:
            gradient[dense + group[i]] = gradient[dense + group[i]] + residual
    for k in range(terms):
        step = coefficients[k]
        for other in range(terms):
            step = step + gradient[other] * inverse_gram[k, other]
        coefficients[k] = step
    count[0] = seen
    usual = sd * sd * (splat(1) + splat(1.25) * vlog(vmax(seen, splat(1))))
    summed[0] = squares - vmax(largest - usual, splat(0))


def regress(
    const float[:, :] values, const float[:, ::1] design, const Py_ssize_t[::1] group,
    const float[:, ::1] row_weights, const float[:, ::1] inverse_gram, const float[::1] penalty,
    float prior_count, int steps, float[:, ::1] scratch, float[:, ::1] coefficients,
    float[::1] noise,
):
    """Fit each column by ridge regression with Huber's loss; NaN is left out.

    `row_weights` holds 1 / scale, and a factor on the squared residual. `noise` comes in as the
    prior, worth `prior_count` rows, and goes out as each column's SD in units of the rows' scales.
    `scratch` is rows x PANEL_WIDTH.
    """
    cdef Py_ssize_t n = values.shape[0], m = values.shape[1], terms = penalty.shape[0]
    cdef Py_ssize_t block, column, k
    cdef int step
    cdef vec fitted[TERM_LIMIT]
    cdef vec prior, sd, squares, count
    cdef vec *panel
    check_rows(values)
    check_terms(n, design, group, terms)
    if (
        not 0 < design.shape[1] <= terms <= TERM_LIMIT or n < 1
        or (row_weights.shape[0], row_weights.shape[1]) != (n, 2)
        or (inverse_gram.shape[0], inverse_gram.shape[1]) != (terms, terms)
        or (scratch.shape[0], scratch.shape[1]) != (n, PANEL * LANES)
        or (coefficients.shape[0], coefficients.shape[1], noise.shape[0]) != (terms, m, m)
    ):
        raise ValueError("the arrays do not match")
    with nogil:
        panel = <vec *>&scratch[0, 0]
        for block in range((m + LANES - 1) // LANES):
            column = block * LANES
            if block % PANEL == 0:
                gather(values, column, panel)
            prior = load(&noise[column], m - column)
            for k in range(terms):
                fitted[k] = splat(0)
            sd = prior * splat(8)  # the first step is all but least squares
            for step in range(steps):
                newton_step(
                    panel + block % PANEL * n, design, group, row_weights, inverse_gram, penalty,
                    fitted, sd, &count, &squares
                )
                if step == 0:
                    sd = prior * splat(1.5)
                else:
                    sd = vsqrt(
                        (squares / splat(CLIPPED_VARIANCE) + prior * prior * prior_count)
                        / (count + prior_count)
                    )
            for k in range(terms):
                store(&coefficients[k, column], fitted[k], m - column)
            store(&noise[column], sd, m - column)


def subtract(
    const float[:, :] values, const float[:, ::1] design, const Py_ssize_t[::1] group,
    const float[:, :] coefficients, const float[:, ::1] own, const float[::1] noise,
    const float[:, :] shift, float[:, :] out,
):
    """Set `out`, which may be `values`, to the residuals.

    `own` holds each row's h / (1 - h), for its leverage h, and its scale. The residual is then that
    from the fit without the row. That fit was to the values less `shift`, which may be None; where
    it is NaN, the cell had no part in the fit.
    """
    cdef Py_ssize_t n = values.shape[0], m = values.shape[1], dense = design.shape[1]
    cdef Py_ssize_t stripe, block, column, left, i, k
    cdef bint shifted = shift is not None
    cdef vec residual, fitted, bound
    check_rows(values)
    check_rows(coefficients)
    check_rows(out)
    check_terms(n, design, group, coefficients.shape[0])
    if (
        (own.shape[0], own.shape[1], out.shape[0], out.shape[1]) != (n, 2, n, m)
        or (coefficients.shape[1], noise.shape[0]) != (m, m)
        or (shifted and (check_rows(shift) or (shift.shape[0], shift.shape[1]) != (n, m)))
    ):
        raise ValueError("the arrays do not match")
    with nogil:
        for stripe in range((m + STRIPE - 1) // STRIPE):
            for i in range(n):
                for block in range(vectors_in(stripe, m)):
                    column = stripe * STRIPE + block * LANES
                    left = m - column
                    residual = load(&values[i, column], left)
                    for k in range(dense):
                        residual = residual - load(&coefficients[k, column], left) * design[i, k]
                    if group[i] >= 0:
                        residual = residual - load(&coefficients[dense + group[i], column], left)
                    fitted = residual - load(&shift[i, column], left) if shifted else residual
                    bound = load(&noise[column], left) * (clip_sds * own[i, 1])
                    fitted = where(present(fitted), vclip(fitted, -bound, bound))
                    store(&out[i, column], residual + fitted * own[i, 0], left)


def paint(const Py_ssize_t[:, ::1] runs, const float[::1] amounts, float[:, ::1] out):
    """Set `out` to each amount along its run: a row, a first column and a stop."""
    cdef Py_ssize_t run, column
    if (runs.shape[0], runs.shape[1]) != (amounts.shape[0], 3):
        raise ValueError("the arrays do not match")
    for run in range(runs.shape[0]):
        if not 0 <= runs[run, 0] < out.shape[0] or runs[run, 1] < 0 or runs[run, 2] > out.shape[1]:
            raise IndexError("a run is out of range")
    with nogil:
        for run in range(runs.shape[0]):
            for column in range(runs[run, 1], runs[run, 2]):
                out[runs[run, 0], column] = amounts[run]
