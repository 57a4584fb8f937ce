"""The HMM recursions, for any number of states, with samples as the vector lanes.

A packed array is [group, marker, state, lane]. Transitions are [marker, from, to], and lead into
their marker; the first marker's row 0 is the initial distribution.
"""

from libc.math cimport INFINITY, isnan

from cnvlib_ext.rows cimport check_rows
from cnvlib_ext.simd cimport (
    LANES, choose, equal, flush_subnormals, lane_bits, lane_of, less, load, present,
    restore_subnormals, splat, store, transpose, vec, vexp, vlog, vmax, where,
)

cdef extern from *:
    """
    /* Inlined with a constant number of states, a recursion keeps them all in registers. */
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    """

cdef enum:
    STATE_LIMIT = 64

N_LANES = LANES
MAX_STATES = STATE_LIMIT
cdef float IMPOSSIBLE = -1e30


def pack(const float[:, :] values, const Py_ssize_t[::1] rows, float[:, :, ::1] out):
    """Set out[group, column, lane] to values[rows[group * LANES + lane], column], or NaN."""
    cdef Py_ssize_t n = rows.shape[0], width = values.shape[1], group, block, first, lane, row
    cdef vec square[LANES]
    if out.shape[0] * LANES < n or out.shape[1] != width or out.shape[2] != LANES:
        raise ValueError("out does not fit the rows")
    check_rows(values)
    for row in range(n):
        if not 0 <= rows[row] < values.shape[0]:
            raise IndexError("a row is out of range")
    with nogil:
        for group in range(out.shape[0]):
            for block in range((width + LANES - 1) // LANES):
                first = block * LANES
                for lane in range(LANES):
                    row = group * LANES + lane
                    if row < n:
                        square[lane] = load(&values[rows[row], first], width - first)
                    else:
                        square[lane] = load(&values[0, 0], 0)
                transpose(square)
                for lane in range(min(<Py_ssize_t>LANES, width - first)):
                    (<vec *>&out[group, first + lane, 0])[0] = square[lane]


def unpack(const float[:, :, ::1] packed, float[:, ::1] out):
    """Set out[group * LANES + lane, column] to packed[group, column, lane]."""
    cdef Py_ssize_t n = out.shape[0], width = out.shape[1], group, block, first, lane
    cdef vec square[LANES]
    if packed.shape[0] * LANES < n or packed.shape[1] != width or packed.shape[2] != LANES:
        raise ValueError("out does not fit the packed array")
    with nogil:
        for group in range((n + LANES - 1) // LANES):
            for block in range((width + LANES - 1) // LANES):
                first = block * LANES
                for lane in range(LANES):
                    square[lane] = (<const vec *>&packed[group, min(first + lane, width - 1), 0])[0]
                transpose(square)
                for lane in range(min(<Py_ssize_t>LANES, n - group * LANES)):
                    store(&out[group * LANES + lane, first], square[lane], width - first)


cdef int check(const float[:, :, :, ::1] packed, const float[:, :, ::1] transitions) except -1:
    cdef Py_ssize_t states = packed.shape[2]
    if packed.shape[3] != LANES or packed.shape[1] < 1 or not 1 <= states <= STATE_LIMIT:
        raise ValueError("expected packed emissions of at least one marker")
    if (transitions.shape[0] != packed.shape[1] or transitions.shape[1] != states
            or transitions.shape[2] != states):
        raise ValueError("transitions must be markers x states x states")
    return 0


cdef int check_alike(const float[:, :, :, ::1] one, const float[:, :, :, ::1] other) except -1:
    for axis in range(4):
        if one.shape[axis] != other.shape[axis]:
            raise ValueError("the output must have the shape of the emissions")
    return 0


cdef inline vec relative(const vec *emitted, vec *out, int states) noexcept nogil:
    """Set `out` to a marker's log emissions less their largest, and return that. NaN is 0."""
    cdef vec top = splat(IMPOSSIBLE)
    cdef int k
    for k in range(states):
        out[k] = vmax(where(present(emitted[k]), emitted[k]), splat(IMPOSSIBLE))
        top = vmax(out[k], top)
    for k in range(states):
        out[k] = out[k] - top
    return top


cdef inline vec level(vec *scores, int states) noexcept nogil:
    """Subtract the best score from all, which keeps float32 exact on any length, and return it."""
    cdef vec top = splat(IMPOSSIBLE)
    cdef int k
    for k in range(states):
        top = vmax(scores[k], top)
    for k in range(states):
        scores[k] = vmax(scores[k] - top, splat(IMPOSSIBLE))
    return top


cdef inline void start(vec *scores, int states, float absent, float certain) noexcept nogil:
    """Put the chain in state 0 before its first marker, whose row 0 is the initial distribution."""
    cdef int k
    for k in range(states):
        scores[k] = splat(certain if k == 0 else absent)


cdef inline void best_path(
    const vec *emissions, const float *transitions, vec *came_from, vec *path,
    Py_ssize_t markers, int states,
) noexcept nogil:
    cdef vec score[STATE_LIMIT]
    cdef vec step[STATE_LIMIT]
    cdef vec best, origin, candidate, state, before
    cdef const float *into
    cdef Py_ssize_t j
    cdef int i, k
    start(score, states, -INFINITY, 0)
    for j in range(markers):
        into = transitions + j * states * states
        relative(emissions + j * states, step, states)
        for k in range(states):
            best, origin = score[0] + into[k], splat(0)
            for i in range(1, states):
                candidate = score[i] + into[i * states + k]
                origin = choose(less(best, candidate), splat(i), origin)
                best = vmax(candidate, best)
            step[k] = step[k] + best
            came_from[j * states + k] = origin
        level(step, states)
        for k in range(states):
            score[k] = step[k]
    state = splat(0)
    for k in range(states - 1, -1, -1):
        state = choose(equal(score[k], splat(0)), splat(k), state)
    for j in range(markers - 1, -1, -1):
        path[j] = state
        before = came_from[j * states]
        for k in range(1, states):
            before = choose(equal(state, splat(k)), came_from[j * states + k], before)
        state = before


def viterbi(
    const float[:, :, :, ::1] log_emissions, const float[:, :, ::1] log_transitions,
    float[:, :, :, ::1] scratch, float[:, :, ::1] path,
):
    """Set path[group, marker, lane] to the likeliest states; of equals, the lower wins.

    `scratch` is shaped like one group of the emissions.
    """
    cdef Py_ssize_t markers = log_emissions.shape[1], group
    cdef int states = log_emissions.shape[2]
    cdef const vec *emitted
    cdef vec *states_out
    cdef vec *came_from
    cdef const float *moves
    check(log_emissions, log_transitions)
    check_alike(log_emissions[:1], scratch)
    if (path.shape[0], path.shape[1], path.shape[2]) != (log_emissions.shape[0], markers, LANES):
        raise ValueError("path must be groups x markers x lanes")
    with nogil:
        for group in range(log_emissions.shape[0]):
            emitted, moves = <const vec *>&log_emissions[group, 0, 0, 0], &log_transitions[0, 0, 0]
            came_from, states_out = <vec *>&scratch[0, 0, 0, 0], <vec *>&path[group, 0, 0]
            if states == 5:
                best_path(emitted, moves, came_from, states_out, markers, 5)
            elif states == 6:
                best_path(emitted, moves, came_from, states_out, markers, 6)
            else:
                best_path(emitted, moves, came_from, states_out, markers, states)


def path_runs(
    const float[:, :, ::1] path, const float[:, :, :, ::1] log_emissions,
    const float[:, :, ::1] log_transitions, const unsigned char[::1] called, int normal,
    Py_ssize_t samples, Py_ssize_t[:, ::1] bounds, double[:, ::1] sums,
):
    """Count the runs of `called` states, and describe as many as the outputs hold.

    `bounds` gets sample, first, stop and state. `sums` gets each state's log emissions, and then
    the log prior of the run against `normal`.
    """
    cdef Py_ssize_t markers = log_emissions.shape[1], count = 0, group, j, lane, at
    cdef Py_ssize_t first[LANES]
    cdef int states = log_emissions.shape[2], state, k
    cdef unsigned ended
    check(log_emissions, log_transitions)
    if (
        (path.shape[0], path.shape[1], path.shape[2]) != (log_emissions.shape[0], markers, LANES)
        or (bounds.shape[1], sums.shape[0], sums.shape[1]) != (4, bounds.shape[0], states + 1)
        or called.shape[0] != states or not 0 <= normal < states
    ):
        raise ValueError("the arrays do not match")
    with nogil:
        for group in range(path.shape[0]):
            for lane in range(LANES):
                first[lane] = 0
            for j in range(1, markers + 1):
                ended = 0xffff if j == markers else ~lane_bits(equal(
                    (<const vec *>&path[group, j, 0])[0], (<const vec *>&path[group, j - 1, 0])[0]
                ))
                if not ended & ((1 << LANES) - 1):
                    continue
                for lane in range(min(<Py_ssize_t>LANES, samples - group * LANES)):
                    if not ended >> lane & 1:
                        continue
                    state = min(max(<int>path[group, j - 1, lane], 0), states - 1)
                    if called[state] and count < bounds.shape[0]:
                        bounds[count, 0], bounds[count, 1] = group * LANES + lane, first[lane]
                        bounds[count, 2], bounds[count, 3] = j, state
                        sums[count, :] = 0
                        for at in range(first[lane], min(j + 1, markers)):
                            sums[count, states] += log_transitions[
                                at, normal if at == first[lane] else state,
                                normal if at == j else state
                            ] - log_transitions[at, normal, normal]
                            for k in range(states if at < j else 0):
                                if not isnan(log_emissions[group, at, k, lane]):
                                    sums[count, k] += log_emissions[group, at, k, lane]
                    count += called[state] != 0
                    first[lane] = j
    return count


def forward(
    const float[:, :, :, ::1] log_emissions, const float[:, :, ::1] log_transitions,
    float[:, :, :, ::1] predicted, double[:, ::1] log_likelihood,
):
    """Run the forward pass in log space.

    `predicted` gets each state's log probability given the earlier markers, up to a constant for
    each marker. `log_likelihood` is [group, lane].
    """
    cdef Py_ssize_t group, j, lane
    cdef int states = log_emissions.shape[2], i, k
    cdef vec score[STATE_LIMIT]
    cdef vec step[STATE_LIMIT]
    cdef vec top, total, removed
    cdef vec *out
    check(log_emissions, log_transitions)
    check_alike(log_emissions, predicted)
    if log_likelihood.shape[0] != log_emissions.shape[0] or log_likelihood.shape[1] != LANES:
        raise ValueError("log_likelihood must be groups x lanes")
    with nogil:
        for group in range(log_emissions.shape[0]):
            start(score, states, -INFINITY, 0)
            log_likelihood[group, :] = 0
            for j in range(log_emissions.shape[1]):
                out = <vec *>&predicted[group, j, 0, 0]
                removed = relative(<const vec *>&log_emissions[group, j, 0, 0], step, states)
                for k in range(states):
                    top, total = splat(IMPOSSIBLE), splat(0)
                    for i in range(states):
                        top = vmax(score[i] + log_transitions[j, i, k], top)
                    for i in range(states):
                        total = total + vexp(score[i] + log_transitions[j, i, k] - top)
                    out[k] = top + vlog(total)
                for k in range(states):
                    score[k] = out[k] + step[k]
                top = level(score, states)
                for lane in range(LANES):
                    log_likelihood[group, lane] += lane_of(removed, lane)
                    log_likelihood[group, lane] += lane_of(top, lane)
            total = splat(0)
            for k in range(states):
                total = total + vexp(score[k])
            for lane in range(LANES):
                log_likelihood[group, lane] += lane_of(vlog(total), lane)


cdef inline void normalise(const vec *weights, vec *out, int states) noexcept nogil:
    cdef vec total = weights[0]
    cdef int k
    for k in range(1, states):
        total = total + weights[k]
    total = splat(1) / total
    for k in range(states):
        out[k] = weights[k] * total


cdef inline void smooth(
    const vec *logs, const float *transitions, vec *cells, vec *filtered, Py_ssize_t markers,
    int states,
) noexcept nogil:
    cdef vec message[STATE_LIMIT]
    cdef vec emitted[STATE_LIMIT]
    cdef vec step[STATE_LIMIT]
    cdef const float *into
    cdef Py_ssize_t j
    cdef int i, k
    start(message, states, 0, 1)
    for j in range(markers):
        into = transitions + j * states * states
        relative(logs + j * states, emitted, states)
        for k in range(states):
            emitted[k] = vexp(emitted[k])
            cells[j * states + k] = emitted[k]
            step[k] = message[0] * into[k]
            for i in range(1, states):
                step[k] = step[k] + message[i] * into[i * states + k]
            step[k] = step[k] * emitted[k]
        normalise(step, message, states)
        for k in range(states):
            filtered[j * states + k] = message[k]
    start(message, states, 1, 1)
    for j in range(markers - 1, -1, -1):
        into = transitions + j * states * states
        for k in range(states):
            emitted[k] = cells[j * states + k] * message[k]
            step[k] = filtered[j * states + k] * message[k]
        normalise(step, filtered + j * states, states)
        for i in range(states):
            step[i] = emitted[0] * into[i * states]
            for k in range(1, states):
                step[i] = step[i] + emitted[k] * into[i * states + k]
        normalise(step, message, states)


def forward_backward(
    const float[:, :, :, ::1] log_emissions, const float[:, :, ::1] transitions,
    float[:, :, :, ::1] scratch, float[:, :, :, ::1] out,
):
    """Set `out`, which may be `log_emissions`, to the posteriors, rescaling at each marker.

    That cannot underflow while every transition is at least 1e-15. `scratch` is shaped like one
    group of the emissions.
    """
    cdef Py_ssize_t markers = log_emissions.shape[1], group
    cdef int states = log_emissions.shape[2]
    cdef unsigned before
    cdef const vec *logs
    cdef vec *cells
    cdef vec *posterior
    cdef const float *moves
    check(log_emissions, transitions)
    check_alike(log_emissions[:1], scratch)
    check_alike(log_emissions, out)
    with nogil:
        before = flush_subnormals()
        for group in range(log_emissions.shape[0]):
            logs, moves = <const vec *>&log_emissions[group, 0, 0, 0], &transitions[0, 0, 0]
            cells, posterior = <vec *>&scratch[0, 0, 0, 0], <vec *>&out[group, 0, 0, 0]
            if states == 5:
                smooth(logs, moves, cells, posterior, markers, 5)
            elif states == 6:
                smooth(logs, moves, cells, posterior, markers, 6)
            else:
                smooth(logs, moves, cells, posterior, markers, states)
        restore_subnormals(before)


def changed_cells(
    const float[:, :, :, ::1] posterior, int normal, float least, Py_ssize_t[::1] cursor,
    int[::1] marker=None, float[:, ::1] probabilities=None,
):
    """Find the cells whose states other than `normal` have a probability of at least `least`.

    Each advances its sample's `cursor`. Given the outputs, it is also written at that row.
    """
    cdef Py_ssize_t samples = cursor.shape[0], group, j, lane, row
    cdef int states = posterior.shape[2], k
    cdef bint writing = marker is not None
    cdef unsigned found
    cdef vec other
    if posterior.shape[3] != LANES or (writing and (
            probabilities.shape[0] != marker.shape[0] or probabilities.shape[1] != states)):
        raise ValueError("the outputs do not fit the posterior")
    with nogil:
        for group in range(posterior.shape[0]):
            for j in range(posterior.shape[1]):
                other = splat(0)
                for k in range(states):
                    if k != normal:
                        other = other + (<const vec *>&posterior[group, j, k, 0])[0]
                found = lane_bits(less(splat(least), other))
                if not found:
                    continue
                for lane in range(min(<Py_ssize_t>LANES, samples - group * LANES)):
                    if found >> lane & 1:
                        row = cursor[group * LANES + lane]
                        cursor[group * LANES + lane] += 1
                        if writing and 0 <= row < marker.shape[0]:
                            marker[row] = j
                            for k in range(states):
                                probabilities[row, k] = posterior[group, j, k, lane]
