"""The emissions of CNVhac's HMM. Samples are the vector lanes."""

from libc.math cimport logf

from cnvlib_ext.simd cimport LANES, load, present, splat, store, vclip, vec, vmin, where

cdef enum:
    STATES = 5


def emissions(
    const float[:, :, ::1] raw_cn, const float[::1] markers,
    const float[:, :, ::1] samples, const float[::1] means, const float[::1] spreads,
    float max_z, float[:, :, :, ::1] out,
):
    """Write log normal densities [group, marker, state, lane], less what the states share.

    `samples` is [group, 2, lane]: an SD, which the `spreads` of states and of `markers` multiply,
    and a factor for `raw_cn`, which is then clipped to the outer means. A value counts as no
    more than `max_z` SDs from a mean. A missing one gives 0.
    """
    cdef Py_ssize_t group, j
    cdef int k
    cdef vec value, clipped, z, factor
    cdef vec inverse_sd[STATES]
    cdef float heights[STATES]
    cdef float own
    if not (
        raw_cn.shape[0] == samples.shape[0] == out.shape[0] and raw_cn.shape[1] == out.shape[1]
        and raw_cn.shape[2] == samples.shape[2] == out.shape[3] == LANES and samples.shape[1] == 2
        and markers.shape[0] == out.shape[1]
        and means.shape[0] == spreads.shape[0] == out.shape[2] == STATES
    ):
        raise ValueError("emissions: the shapes disagree")
    with nogil:
        for group in range(out.shape[0]):
            factor = load(&samples[group, 1, 0], LANES)
            for k in range(STATES):
                inverse_sd[k] = splat(1 / spreads[k]) / load(&samples[group, 0, 0], LANES)
                heights[k] = -logf(spreads[k])
            for j in range(out.shape[1]):
                value = load(&raw_cn[group, j, 0], LANES) * factor
                own = 1 / markers[j]
                clipped = vclip(value, splat(means[0]), splat(means[STATES - 1]))
                for k in range(STATES):
                    z = (clipped - splat(means[k])) * inverse_sd[k] * splat(own)
                    z = splat(heights[k]) - splat(0.5) * vmin(z * z, splat(max_z * max_z))
                    store(&out[group, j, k, 0], where(present(value), z), LANES)
