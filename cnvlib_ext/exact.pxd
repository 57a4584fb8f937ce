# The exact test of a few carriers among cases and controls, given each stratum's number of cases.
from libc.math cimport exp, fabs, rint
from libc.stdlib cimport abs
from libc.string cimport memcpy, memset

from cnvlib_ext.padded cimport PaddedNull

cdef enum:
    LEVELS = 8  # values are rounded to eighths of the largest
    MAX_EXACT = 32  # carriers
    WIDTH = LEVELS * MAX_EXACT + 1

cdef struct Enumeration:
    const PaddedNull *null
    const double *cases  # by stratum
    const double *sizes
    double table[MAX_EXACT + 1][WIDTH]


cdef inline void add_stratum(
    Enumeration *e, Py_ssize_t b, const Py_ssize_t *places, int *levels, Py_ssize_t n,
    Py_ssize_t width,
) noexcept nogil:
    """Add one stratum's carriers to the distribution in `table[0]`, given its number of cases.

    Row k of the table holds the outcomes in which k of these carriers are cases. The others'
    cases are binomial, so without covariates the result is hypergeometric.
    """
    cdef double cases = e.cases[b], others = e.sizes[b] - n
    cdef double expected = cases, odds, factor = 1, whole = 0
    cdef double mixed[WIDTH]
    cdef Py_ssize_t c, k, v
    for c in range(n):
        odds = exp((<const float *>e.null.eta)[places[c]])
        expected -= odds / (1 + odds)
        memset(e.table[c + 1], 0, width * sizeof(double))
        for k in range(c, -1, -1):
            for v in range(max(-levels[c], 0), width - max(levels[c], 0)):
                e.table[k + 1][v + levels[c]] += odds * e.table[k][v]
    odds = max(expected, 1e-6) / max(others - expected, 1e-6)
    memset(mixed, 0, width * sizeof(double))
    for k in range(<Py_ssize_t>max(cases - others, 0), min(<Py_ssize_t>cases, n) + 1):
        for v in range(width):
            mixed[v] += factor * e.table[k][v]
        factor *= (cases - k) / ((others - cases + k + 1) * odds)
    for v in range(width):
        whole += mixed[v]
    for v in range(width):
        mixed[v] /= whole
    memcpy(e.table[0], mixed, width * sizeof(double))


cdef inline double exact_tail(
    Enumeration *e, const float *x, double top, const Py_ssize_t *carriers, Py_ssize_t n_carriers
) noexcept nogil:
    """Return the chance that the cases' sum of levels lies at least this far from its mean."""
    cdef int levels[MAX_EXACT]
    cdef Py_ssize_t c, first = 0, stop, b = 0, v, origin = 0, width = 1
    cdef double observed = 0, mean = 0, p = 0
    for c in range(n_carriers):
        levels[c] = <int>rint(LEVELS * x[carriers[c]] / top)
        observed += levels[c] * (<const float *>e.null.outcome)[carriers[c]]
        origin += max(-levels[c], 0)
        width += abs(levels[c])
    memset(e.table[0], 0, width * sizeof(double))
    e.table[0][origin] = 1
    while first < n_carriers:
        while e.null.bounds[b + 1] <= carriers[first]:
            b += 1
        stop = first
        while stop < n_carriers and carriers[stop] < e.null.bounds[b + 1]:
            stop += 1
        add_stratum(e, b, &carriers[first], levels + first, stop - first, width)
        first = stop
    for v in range(width):
        mean += v * e.table[0][v]
    for v in range(width):
        if fabs(v - mean) >= fabs(observed + origin - mean) - 1e-3:
            p += e.table[0][v]
    return min(p, 1.0)
