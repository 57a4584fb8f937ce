"""Finding the fields of binary records whose strings, and so whose lengths, vary."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

cdef enum:
    MAX_LENGTH_BITS = 28  # four bytes of seven bits


cdef inline int64_t string_length(
    const uint8_t[::1] content, int64_t *position
) noexcept nogil:
    """Read a length in base 128, low digit first; return -1 if it is cut or too long."""
    cdef int64_t length = 0, digit
    cdef int shift = 0
    while position[0] < content.shape[0] and shift < MAX_LENGTH_BITS:
        digit = content[position[0]]
        position[0] += 1
        length |= (digit & 127) << shift
        if digit < 128:
            return length
        shift += 7
    return -1


def locate(
    const uint8_t[::1] content, int64_t position, const int32_t[::1] sizes,
    const int32_t[::1] rows, int64_t[:, ::1] starts, int32_t[:, ::1] lengths,
):
    """Walk one record for each column of `starts`; return how many were whole, and their end.

    A field has `sizes[k]` bytes, or is a string with its length in front if that is 0. Its place
    goes to row `rows[k]` of `starts` and `lengths`, unless that is negative.
    """
    cdef Py_ssize_t n = starts.shape[1], record = 0, k
    cdef int64_t length = 0, ahead = position
    if (
        rows.shape[0] != sizes.shape[0] or not 0 <= position <= content.shape[0]
        or lengths.shape[0] != starts.shape[0] or lengths.shape[1] != n
        or max(rows) >= starts.shape[0]
    ):
        raise ValueError("locate: the shapes disagree")
    with nogil:
        while record < n:
            for k in range(sizes.shape[0]):
                length = sizes[k] if sizes[k] else string_length(content, &ahead)
                if not 0 <= length <= content.shape[0] - ahead:
                    length = -1
                    break
                if rows[k] >= 0:
                    starts[rows[k], record], lengths[rows[k], record] = ahead, length
                ahead += length
            if length < 0:
                break
            record, position = record + 1, ahead
    return record, position


def gather(
    const uint8_t[::1] content, const int64_t[::1] starts, const int64_t[::1] bounds,
    uint8_t[::1] out,
):
    """Copy the bytes at `starts[k]` to `out`, from `bounds[k]` up to `bounds[k + 1]`."""
    cdef Py_ssize_t k
    cdef int64_t length
    if bounds.shape[0] != starts.shape[0] + 1:
        raise ValueError("gather: the shapes disagree")
    for k in range(starts.shape[0]):
        length = bounds[k + 1] - bounds[k]
        if not (
            0 <= bounds[k] <= bounds[k + 1] <= out.shape[0]
            and 0 <= starts[k] <= content.shape[0] - length
        ):
            raise ValueError("gather: a field is out of bounds")
        if length:
            memcpy(&out[bounds[k]], &content[starts[k]], length)
