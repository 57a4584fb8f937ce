"""The cohort model's emissions, on packed lanes."""

from cnvlib_ext.baf_bands cimport STATES, bands_at, state_densities
from cnvlib_ext.simd cimport (
    LANES, choose, flush_subnormals, mask, present, restore_subnormals, splat, vclip, vec, vexp,
    vlog, vmax, vmin, vsqrt,
)

cdef enum:
    # A marker's terms: each state's mean LRR, each one's added variance, and then these.
    VARIANCE = 10
    HETEROZYGOUS_SD = 11
    HOMOZYGOUS_SD = 12
    HETEROZYGOUS_SHARE = 13
    HOMOZYGOUS_SHARE = 14
    BAF_OUTLIERS = 15
    DIM = 16
    BRIGHT = 17
    TERMS = 18


def emissions(
    const float[:, :, ::1] lrr, const float[:, :, ::1] baf, const float[:, ::1] markers,
    const float[:, :, ::1] samples, int normal, int dof, float peak, float outliers,
    float dead_share, const float[::1] gain, float[:, :, :, ::1] out,
):
    """Set `out` to packed log emissions: Student's t for LRR, times bands for BAF.

    `samples` is [group, term, lane]: LRR's offset and variance, and 1 / BAF's scale. `dof` is odd,
    which makes the t a whole power; `peak` is its density at 0. `outliers` is added to LRR's
    density. In the `normal` state a probe may read as one copy fewer or more; `dead_share` of the
    dim ones read as none. `gain` is as in `bands_at`.
    """
    cdef Py_ssize_t group, j
    cdef int k, power, half_dof = (dof + 1) // 2
    cdef float per_dof = 1.0 / dof
    cdef vec terms[STATES]
    cdef vec ratio[STATES]
    cdef vec density[STATES]
    cdef vec x, b, shared, off, inverse, dead
    cdef mask seen
    cdef const vec *own
    cdef unsigned before
    cdef const float *marker
    shapes = {(lrr.shape[0], lrr.shape[1], lrr.shape[2])}
    shapes.add((baf.shape[0], baf.shape[1], baf.shape[2]))
    shapes.add((samples.shape[0], markers.shape[0], samples.shape[2]))
    shapes.add((out.shape[0], out.shape[1], out.shape[3]))
    if (
        len(shapes) > 1
        or (lrr.shape[2], out.shape[2], gain.shape[0]) != (LANES, STATES, 2)
        or (samples.shape[1], markers.shape[1]) != (3, TERMS)
        or normal not in (1, 2)
    ):
        raise ValueError("the packed arrays do not match")
    with nogil:
        before = flush_subnormals()
        for group in range(lrr.shape[0]):
            own = <const vec *>&samples[group, 0, 0]
            for j in range(lrr.shape[1]):
                marker, x = &markers[j, 0], (<const vec *>&lrr[group, j, 0])[0]
                seen, x = present(x), vclip(x - own[0], splat(-8), splat(4))
                b = (<const vec *>&baf[group, j, 0])[0]
                state_densities(
                    bands_at(b, own[2], marker[HETEROZYGOUS_SD], marker[HOMOZYGOUS_SD], &gain[0]),
                    marker[HETEROZYGOUS_SHARE], marker[HOMOZYGOUS_SHARE], terms
                )
                shared = own[1] * marker[VARIANCE]
                for k in range(STATES):
                    inverse = splat(1) / vsqrt(shared + marker[STATES + k])
                    off = (x - marker[k]) * inverse
                    ratio[k] = splat(1) / (splat(1) + off * off * per_dof)
                    density[k] = inverse * peak
                power = half_dof
                while power:
                    for k in range(STATES):
                        if power & 1:
                            density[k] = density[k] * ratio[k]
                        ratio[k] = ratio[k] * ratio[k]
                    power >>= 1
                dead = density[0] * (marker[DIM] * dead_share)
                if normal == 2:
                    density[2] = (
                        density[2] + dead + density[1] * marker[DIM] + density[3] * marker[BRIGHT]
                    )
                    density[1] = density[1] + dead
                else:
                    density[1] = density[1] + density[0] * marker[DIM] + density[2] * marker[BRIGHT]
                for k in range(STATES):
                    (<vec *>&out[group, j, k, 0])[0] = vlog(
                        choose(seen, density[k] + outliers, splat(1))
                        * choose(present(b), terms[k] + marker[BAF_OUTLIERS], splat(1))
                    )
        restore_subnormals(before)


cdef inline void cap_direction(
    vec *cells, Py_ssize_t markers, int normal, int low, int high, float failure
) noexcept nogil:
    """Scale the evidence for the states from `low` to before `high` to under 1 / `failure`."""
    cdef vec strongest = splat(1e-3), total, factor, ratio
    cdef Py_ssize_t j
    cdef int k
    for k in range(low, high):
        total = splat(0)
        for j in range(markers):
            total = total + vmax(cells[j * STATES + k] - cells[j * STATES + normal], splat(0))
        strongest = vmax(total, strongest)
    factor = -vlog(vexp(-strongest) * (<float>1 - failure) + failure) / strongest
    for k in range(low, high):
        for j in range(markers):
            ratio = cells[j * STATES + k] - cells[j * STATES + normal]
            cells[j * STATES + k] = cells[j * STATES + normal] + vmin(ratio, ratio * factor)


def share_failures(
    float[:, :, :, ::1] cells, const Py_ssize_t[:, ::1] fragments, const float[:, ::1] markers,
    const float[::1] weights, int normal,
):
    """Let the markers of each fragment fail together, in packed log emissions.

    `fragments` holds each one's first marker and stop. Its markers count by their `weights`, and
    their evidence for a change together is no more than the chance of one failure allows.
    """
    cdef Py_ssize_t group, fragment, first, count, j
    cdef int k
    cdef vec *own
    if (
        (cells.shape[1], cells.shape[2], cells.shape[3]) != (markers.shape[0], STATES, LANES)
        or (fragments.shape[1], markers.shape[1], weights.shape[0]) != (2, TERMS, cells.shape[1])
        or normal not in (1, 2)
    ):
        raise ValueError("the arrays do not match")
    for fragment in range(fragments.shape[0]):
        if not 0 <= fragments[fragment, 0] < fragments[fragment, 1] <= cells.shape[1]:
            raise IndexError("a fragment is out of range")
    with nogil:
        for group in range(cells.shape[0]):
            for fragment in range(fragments.shape[0]):
                first = fragments[fragment, 0]
                count, own = fragments[fragment, 1] - first, <vec *>&cells[group, first, 0, 0]
                for j in range(count):
                    for k in range(STATES):
                        own[j * STATES + k] = own[j * STATES + k] * weights[first + j]
                cap_direction(own, count, normal, 0, normal, markers[first, DIM])
                cap_direction(own, count, normal, normal + 1, STATES, markers[first, BRIGHT])
