"""KING-robust kinship on genotypes packed as bits."""

from libc.stdint cimport int32_t, uint8_t, uint64_t

cdef extern from *:
    int count_bits "__builtin_popcountll"(uint64_t word) noexcept nogil
    void prefetch "__builtin_prefetch"(const void *address) noexcept nogil

# A sample is [stage, plane, word]. The planes mark heterozygotes, homozygotes and BB.
cdef enum:
    WORDS = 8
    HET = 0
    HOM = WORDS
    BB = 2 * WORDS
    STAGE = 3 * WORDS
    AHEAD = 4  # samples that are fetched before their turn, since an order jumps about in memory

STAGE_SNPS = 64 * WORDS


cdef inline uint64_t opposite(const uint64_t *a, const uint64_t *b) noexcept nogil:
    return a[HOM] & b[HOM] & (a[BB] ^ b[BB])


cdef inline int squared_distance(const uint64_t *a, const uint64_t *b) noexcept nogil:
    cdef int w, total = 0
    for w in range(WORDS):
        total += count_bits((a[HET + w] & b[HOM + w]) | (a[HOM + w] & b[HET + w]))
        total += 4 * count_bits(opposite(a + w, b + w))
    return total


def screen(
    const uint64_t[:, :, ::1] bits,
    const float[:, ::1] allowed,
    const int32_t[::1] order,
    Py_ssize_t first,
    uint8_t[:, ::1] near,
):
    """Set `near[k, j]` where sample `order[first + j]` stays close to the one k + 1 places before.

    `allowed[i, s]` is the greatest squared distance from sample i, summed up to stage s.
    """
    cdef Py_ssize_t place, before, a, b, stage, line, n_stages = bits.shape[1]
    cdef Py_ssize_t window = near.shape[0], stop = first + near.shape[1]
    cdef int distance
    if bits.shape[2] != STAGE or allowed.shape[0] != bits.shape[0] or allowed.shape[1] != n_stages:
        raise ValueError("bits and allowed differ in shape")
    if first < 0 or stop > order.shape[0]:
        raise ValueError("near must lie within the order")
    for place in range(max(first - window, 0), stop):
        if not 0 <= order[place] < bits.shape[0]:
            raise ValueError("the order names no sample")
    with nogil:
        for before in range(max(first - window, 0), stop):
            a, b = order[before], order[min(before + window + AHEAD, stop - 1)]
            prefetch(&allowed[b, 0])
            for line in range(3 * min(n_stages, 2)):
                prefetch(&bits[b, 0, 0] + line * WORDS)
            for place in range(max(first, before + 1), min(stop, before + 1 + window)):
                b, distance = order[place], 0
                for stage in range(n_stages):
                    distance += squared_distance(&bits[a, stage, 0], &bits[b, stage, 0])
                    if distance > min(allowed[a, stage], allowed[b, stage]):
                        break
                else:
                    near[place - before - 1, place - first] = True


def compare(const uint64_t[:, :, ::1] bits, const int32_t[:, ::1] pairs, int32_t[:, ::1] counts):
    """Fill each pair's counts over the SNPs called in both.

    They are: the SNPs, each one's heterozygotes, opposite homozygotes and the squared distance.
    """
    cdef Py_ssize_t pair, stage, w
    cdef const uint64_t *a
    cdef const uint64_t *b
    cdef uint64_t called
    if bits.shape[2] != STAGE or pairs.shape[1] != 2:
        raise ValueError("bits or pairs has the wrong shape")
    if counts.shape[0] != pairs.shape[0] or counts.shape[1] != 5:
        raise ValueError("counts has the wrong shape")
    with nogil:
        counts[:, :] = 0
        for pair in range(pairs.shape[0]):
            for stage in range(bits.shape[1]):
                a, b = &bits[pairs[pair, 0], stage, 0], &bits[pairs[pair, 1], stage, 0]
                for w in range(WORDS):
                    called = (a[HET + w] | a[HOM + w]) & (b[HET + w] | b[HOM + w])
                    counts[pair, 0] += count_bits(called)
                    counts[pair, 1] += count_bits(called & a[HET + w])
                    counts[pair, 2] += count_bits(called & b[HET + w])
                    counts[pair, 3] += count_bits(opposite(a + w, b + w))
                counts[pair, 4] += squared_distance(a, b)
