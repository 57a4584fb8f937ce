# Sums over arrays of vectors, shared by the regression kernels.
from cnvlib_ext.simd cimport LANES, lane_sum, splat, vec


cdef inline double dot(
    const vec *a, const vec *b, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    cdef vec s0 = splat(0), s1 = s0, s2 = s0, s3 = s0
    cdef Py_ssize_t i = first
    while i + 4 <= stop:
        s0 += a[i] * b[i]
        s1 += a[i + 1] * b[i + 1]
        s2 += a[i + 2] * b[i + 2]
        s3 += a[i + 3] * b[i + 3]
        i += 4
    while i < stop:
        s0 += a[i] * b[i]
        i += 1
    return lane_sum((s0 + s1) + (s2 + s3))


cdef inline double total(const vec *a, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef vec s = splat(0)
    cdef Py_ssize_t i
    for i in range(first, stop):
        s += a[i]
    return lane_sum(s)


cdef inline double precise_dot(const vec *a, const double *b, Py_ssize_t n) noexcept nogil:
    """Sum in float64: a score near 0 is what is left when large terms cancel."""
    cdef const float *values = <const float *>a
    cdef double parts[16]
    cdef double result = 0
    cdef Py_ssize_t block, lane
    for lane in range(16):
        parts[lane] = 0
    for block in range(n * LANES // 16):
        for lane in range(16):
            parts[lane] += values[16 * block + lane] * b[16 * block + lane]
    for lane in range(16):
        result += parts[lane]
    return result
