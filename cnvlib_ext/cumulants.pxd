# The cumulant generating functions of one residual, with three derivatives, a sample in each lane.
from cnvlib_ext.simd cimport choose, less, splat, vabs, vec, vexp, vlog, vmax, vmin, where


cdef struct Terms:
    vec value
    vec first
    vec second
    vec third


cdef inline vec softplus(vec eta, vec small) noexcept nogil:
    """Return log(1 + exp(eta)), given exp(-|eta|)."""
    return vmax(eta, splat(0)) + vlog(splat(1) + small)


cdef inline vec logistic(vec eta, vec small) noexcept nogil:
    return choose(less(eta, splat(0)), small, splat(1)) / (splat(1) + small)


cdef inline Terms bernoulli(vec t, vec eta, vec mean, vec at_zero) noexcept nogil:
    """Case status with the log odds `eta`, whose logistic is `mean` and softplus `at_zero`."""
    cdef vec small = vexp(-vabs(eta + t)), tilted = logistic(eta + t, small), one = splat(1)
    cdef Terms out
    out.value = softplus(eta + t, small) - at_zero - t * mean
    out.first, out.second = tilted - mean, tilted * (one - tilted)
    out.third = out.second * (one - tilted - tilted)
    return out


cdef inline Terms poisson(vec t, vec mean) noexcept nogil:
    """Events, of which `mean` are expected."""
    cdef Terms out
    out.second = out.third = mean * vexp(vmin(t, splat(40)))
    out.first = out.second - mean
    out.value = out.first - t * mean
    return out


cdef inline Terms empirical(
    vec t, const float *values, const float *chances, Py_ssize_t n
) noexcept nogil:
    """A draw from `values`, which rise. The third derivative is left at 0."""
    # Measured from the end that `t` favours, no exponential overflows and the variance is precise.
    cdef vec end = choose(less(t, splat(0)), splat(values[0]), splat(values[n - 1]))
    cdef vec mass = splat(0), first = mass, second = mass, gap, chance
    cdef Py_ssize_t k
    cdef Terms out
    for k in range(n):
        gap = splat(values[k]) - end
        chance = splat(chances[k]) * vexp(t * gap)
        mass += chance
        first += chance * gap
        second += chance * gap * gap
    first = first / mass
    out.value = where(less(splat(0), vabs(t)), t * end + vlog(mass))
    out.first, out.second = end + first, vmax(second / mass - first * first, splat(0))
    out.third = splat(0)
    return out
