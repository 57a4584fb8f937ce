"""Clusters of intervals by reciprocal overlap."""

from libc.stdint cimport int64_t


def around_seeds(
    const int64_t[::1] start,
    const int64_t[::1] end,
    const int64_t[::1] priority,
    double min_overlap,
    int64_t[::1] seed,
):
    """Give each interval, sorted by start, the index of its cluster's seed.

    In the order `priority`, an interval that is still free becomes a seed, and takes every free
    one with which it shares at least `min_overlap` of the longer.
    """
    cdef Py_ssize_t n = start.shape[0], k, i, j, low
    cdef int64_t length, shared
    if not end.shape[0] == priority.shape[0] == seed.shape[0] == n:
        raise ValueError("the arrays differ in length")
    seed[:] = -1
    with nogil:
        for k in range(n):
            i = priority[k]
            if seed[i] >= 0:
                continue
            length, low = end[i] - start[i], i
            while low > 0 and min_overlap * (end[i] - start[low - 1]) <= length:
                low -= 1
            for j in range(low, n):
                if end[i] - start[j] < min_overlap * length:
                    break
                shared = min(end[i], end[j]) - max(start[i], start[j])
                if seed[j] < 0 and shared >= min_overlap * max(length, end[j] - start[j]):
                    seed[j] = i
