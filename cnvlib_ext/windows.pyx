"""Scores by which windows of markers are picked as candidates for recurrent loci."""

from cnvlib_ext.baf_bands cimport STATES
from cnvlib_ext.rows cimport check_rows
from cnvlib_ext.simd cimport (
    LANES, flush_subnormals, lane_sum, load, present, restore_subnormals, splat, store, vclip, vec,
    rough_exp2, vlog, vmax, vmin, where,
)

cdef enum:
    WIDEST = 8  # markers
    SIZES = 6
    SHARES = 3
    GROUPS = 8  # whose factors are multiplied before one logarithm is taken

WIDTHS = (1, 2, 3, 4, 6, WIDEST)
N_SHARES = SHARES
cdef float LOG2_E = 1.442695


cdef inline void add_scores(
    const vec *ratios, Py_ssize_t stride, int groups, int widest, const float *shares, float cap,
    float *out,
) noexcept nogil:
    cdef vec product[SIZES * SHARES]
    cdef vec window, excess
    cdef int width, size, group, k
    for k in range(SIZES * SHARES):
        product[k] = splat(1)
    for group in range(groups):
        window, size = splat(1), 0
        for width in range(1, WIDEST + 1):
            # Past the last marker the ratio is 0, so that no window ends there.
            if width <= widest:
                window = window * ratios[group * stride + (width - 1) * STATES]
            else:
                window = splat(0)
            if width <= 4 or width % 2 == 0:
                excess = vmin(window, splat(cap)) - splat(1)
                for k in range(SHARES):
                    product[size + k] = product[size + k] * (excess * shares[k] + splat(1))
                size += SHARES
    for k in range(SIZES * SHARES):
        out[k] += lane_sum(vlog(vmin(product[k], splat(1e37))))


def carrier_scores(
    float[:, :, :, ::1] cells, int normal, const float[::1] shares, float cap, float rarer,
    float[:, :, :, ::1] out,
):
    """Add to out[first marker, direction, width, share] the sum of log(1 - share + share * R).

    R is a sample's likelihood ratio for a loss or a gain over the window, up to `cap`; a change of
    two copies counts `rarer` at each marker, and no marker for over 2 ** 15 either way. The packed
    log emissions in `cells` are overwritten.
    """
    cdef Py_ssize_t groups = cells.shape[0], markers = cells.shape[1], group, j, part
    cdef int direction
    cdef vec *own
    cdef vec loss, gain
    cdef unsigned before
    if (
        (cells.shape[2], cells.shape[3], shares.shape[0]) != (STATES, LANES, SHARES)
        or (out.shape[0], out.shape[1], out.shape[2], out.shape[3]) != (markers, 2, SIZES, SHARES)
        or normal not in (1, 2) or not 1 <= cap <= 1e9
    ):
        raise ValueError("the arrays do not match")
    with nogil:
        before = flush_subnormals()
        for group in range(groups):
            for j in range(markers):
                own = <vec *>&cells[group, j, 0, 0]
                loss = vmax(own[normal - 1], own[0] + rarer) - own[normal]
                gain = vmax(own[normal + 1], own[normal + 2] + rarer) - own[normal]
                own[0] = rough_exp2(vclip(loss * splat(LOG2_E), splat(-15), splat(15)))
                own[1] = rough_exp2(vclip(gain * splat(LOG2_E), splat(-15), splat(15)))
        for part in range((groups + GROUPS - 1) // GROUPS):
            for j in range(markers):
                for direction in range(2):
                    add_scores(
                        <const vec *>&cells[part * GROUPS, j, direction, 0], markers * STATES,
                        min(groups - part * GROUPS, <Py_ssize_t>GROUPS),
                        min(markers - j, <Py_ssize_t>WIDEST), &shares[0], cap,
                        &out[j, direction, 0, 0]
                    )
        restore_subnormals(before)


def lagged_products(
    const float[:, :] values, const float[::1] inverse_scale, const float[::1] bound,
    const Py_ssize_t[::1] lags, float[::1] scratch, float[:, ::1] out,
):
    """Add to out[0] each column's sum, and to out[1 + k] its products with that `lags[k]` later.

    Values are scaled by row, and held within each column's `bound`; NaN is 0. `scratch` is zeros,
    as long as a row and the longest lag.
    """
    cdef Py_ssize_t m = values.shape[1], i, block, column, left, k
    cdef vec x, limit
    check_rows(values)
    if (
        (inverse_scale.shape[0], bound.shape[0]) != (values.shape[0], m)
        or (out.shape[0], out.shape[1]) != (lags.shape[0] + 1, m)
        or min(lags) < 0 or scratch.shape[0] < m + max(lags)
    ):
        raise ValueError("the arrays do not match")
    with nogil:
        for i in range(values.shape[0]):
            for block in range((m + LANES - 1) // LANES):
                column, left = block * LANES, m - block * LANES
                x, limit = load(&values[i, column], left), load(&bound[column], left)
                x = where(present(x), vclip(x * inverse_scale[i], -limit, limit))
                store(&scratch[column], x, left)
                store(&out[0, column], load(&out[0, column], left) + x, left)
            for k in range(lags.shape[0]):
                for block in range((m + LANES - 1) // LANES):
                    column, left = block * LANES, m - block * LANES
                    x = load(&scratch[column], left) * load(&scratch[column + lags[k]], left)
                    store(&out[1 + k, column], load(&out[1 + k, column], left) + x, left)
