"""Phasing and haplotype matching by the positional Burrows-Wheeler transform (Durbin 2014).

Sample i has haplotypes 2i and 2i + 1, so `h >> 1` is a haplotype's sample and `h ^ 1` its partner.
"""

import numpy as np

from libc.math cimport fabsf
from libc.stdint cimport int16_t, int32_t, uint8_t, uint64_t
from libc.stdlib cimport abs
from libc.string cimport memcpy, memset

cdef extern from *:
    int trailing_zeros "__builtin_ctzll"(uint64_t word) noexcept nogil
    int count_bits "__builtin_popcountll"(uint64_t word) noexcept nogil

# A cell of `sweep` is a byte: the two haplotypes' alleles, a flag, and the log odds of its phase.
cdef enum:
    ALLELES = 3
    IS_MISSING = 4
    ODDS_SHIFT = 3
    MAX_ODDS = 31
    LOOKAHEAD = 63  # SNPs
    NEIGHBOURS = 2  # on each side in the order; more gain little, and cost in proportion
    SPACING = 16  # the mean distance between SNPs

MISSING = IS_MISSING
MEAN_SPACING = SPACING

# These were chosen on coalescent simulations of 120 to 3,000 people, with and without errors.
# Halving or doubling one changes the switch errors by a fifth or less. Lengths are in SNPs.
cdef float MISMATCH_LENGTH = 0.05  # stands for the match ahead where the present SNP differs
cdef float LENGTH_OFFSET = 3  # is added to any other match ahead
cdef float MIN_SUPPORT = 10  # of either phase, before any neighbour is asked
cdef float FIRST_SURE_ODDS = 3  # log2; in the first sweep, less sure heterozygotes are phased last
cdef float FIRST_TRUST = 0.125  # the share of the first sweep's log odds that the next one takes
cdef float LATER_TRUST = 0.375  # the same for later sweeps

cdef struct Transform:
    int32_t *order  # haplotypes, sorted by their alleles from the last SNP backwards
    int32_t *divergence  # where each one's match with the one before it began
    int32_t *rank  # the inverse of `order`
    uint64_t *ahead  # each haplotype's next alleles; the lowest bit is the present SNP
    uint64_t *unknown  # for each sample, the bits of `ahead` that are guesses
    int32_t here
    float length_ahead[LOOKAHEAD + 1]


cdef inline float rough_log2(float x) noexcept nogil:
    cdef int32_t bits
    memcpy(&bits, &x, sizeof(bits))
    return bits * <float>(1.0 / (1 << 23)) - 127


cdef inline float match_ahead(const Transform *t, uint64_t differences) noexcept nogil:
    return t.length_ahead[trailing_zeros(differences | (<uint64_t>1) << LOOKAHEAD)]


cdef inline void find_neighbours(
    const Transform *t, int32_t own, int depth, int32_t *neighbours, float *lengths
) noexcept nogil:
    """Find the haplotypes beside `own` in the order, and how far back each one matches it."""
    cdef int32_t at = t.rank[own], above = 0, below = 0, j
    for j in range(depth):
        above, below = max(above, t.divergence[at - j]), max(below, t.divergence[at + j + 1])
        neighbours[2 * j], neighbours[2 * j + 1] = t.order[at - j - 1], t.order[at + j + 1]
        lengths[2 * j] = (t.here - above) * (neighbours[2 * j] != own ^ 1)
        lengths[2 * j + 1] = (t.here - below) * (neighbours[2 * j + 1] != own ^ 1)


cdef inline float odds_of_keeping(const Transform *t, int32_t own, bint is_first) noexcept nogil:
    """Return the odds that a haplotype goes on with its own alleles, not with its partner's.

    A neighbour supports either by the product of its match behind and its match ahead.
    """
    cdef int32_t neighbours[2 * NEIGHBOURS]
    cdef float lengths[2 * NEIGHBOURS]
    cdef float kept = MIN_SUPPORT * SPACING, crossed = kept, support
    cdef uint64_t differences, unknown, heterozygous = t.ahead[own] ^ t.ahead[own ^ 1]
    cdef int j, depth = 1 if is_first else NEIGHBOURS  # later sweeps mend a rough start
    find_neighbours(t, own, depth, neighbours, lengths)
    for j in range(2 * depth):
        # One with the same heterozygotes, such as a duplicate, would only confirm any errors.
        differences = t.ahead[neighbours[j]] ^ t.ahead[neighbours[j] ^ 1] ^ heterozygous
        lengths[j] *= (differences & differences - 1) != 0
        differences = t.ahead[neighbours[j]] ^ t.ahead[own]
        if is_first:
            # Nothing ahead has phase yet, so only opposite homozygotes end a match there.
            unknown = t.unknown[neighbours[j] >> 1]
            support = match_ahead(t, differences & ~(unknown | t.unknown[own >> 1]))
            support *= lengths[j] * <int>(~unknown & 1)
            kept += support * <int>(~differences & 1)
            crossed += support * <int>(differences & 1)
        else:
            kept += lengths[j] * match_ahead(t, differences)
            crossed += lengths[j] * match_ahead(t, t.ahead[neighbours[j]] ^ t.ahead[own ^ 1])
    return kept / crossed


cdef inline uint8_t impute(Transform *t, int32_t own) noexcept nogil:
    """Give a haplotype the allele of its neighbours at the present SNP, and return that."""
    cdef int32_t neighbours[2 * NEIGHBOURS]
    cdef float lengths[2 * NEIGHBOURS]
    cdef float vote, votes = 0
    cdef uint64_t theirs
    cdef int j
    find_neighbours(t, own, NEIGHBOURS, neighbours, lengths)
    for j in range(2 * NEIGHBOURS):
        if not t.unknown[neighbours[j] >> 1] & 1:
            theirs = t.ahead[neighbours[j]]
            vote = lengths[j] * match_ahead(t, (theirs ^ t.ahead[own]) >> 1 << 1)
            votes += vote if theirs & 1 else -vote
    if votes:
        t.ahead[own] = t.ahead[own] >> 1 << 1 | (votes > 0)
    return t.ahead[own] & 1


cdef inline uint8_t is_heterozygous(uint8_t cell) noexcept nogil:
    return (cell ^ cell >> 1) & 1


cdef void look_ahead(Transform *t, const uint8_t *row, Py_ssize_t n, bint is_first) noexcept nogil:
    """Move on by one SNP; `row` is the one that comes into view."""
    cdef uint64_t *ahead = t.ahead
    cdef uint64_t *unknown = t.unknown
    cdef uint64_t cell, unphased = is_first
    cdef Py_ssize_t i
    for i in range(n):
        cell = row[i]
        ahead[2 * i] = ahead[2 * i] >> 1 | cell << LOOKAHEAD
        ahead[2 * i + 1] = ahead[2 * i + 1] >> 1 | cell >> 1 << LOOKAHEAD
        unknown[i] = unknown[i] >> 1 | (cell >> 2 | (cell ^ cell >> 1) & unphased) << LOOKAHEAD


cdef inline void phase_snp(
    Transform *t,
    uint8_t *row,
    Py_ssize_t n,
    uint8_t *flipped,
    uint8_t *prior,
    int32_t *waiting,
    bint is_first,
) noexcept nogil:
    """Join each heterozygote's haplotypes so far to those ahead, and impute the missing.

    `flipped` tells whose haplotypes ahead have changed places. `prior` holds the last sweep's log
    odds for the link to each sample's next heterozygote.
    """
    cdef Py_ssize_t i, j, n_waiting = 0, n_unsure
    cdef float odds, sure = FIRST_SURE_ODDS if is_first else 0
    cdef float trust = FIRST_TRUST if is_first else LATER_TRUST
    cdef uint8_t seen = 0
    for i in range(n):
        waiting[n_waiting] = i
        n_waiting += is_heterozygous(row[i]) & ~(row[i] >> 2)
        seen |= row[i]
    while n_waiting:
        n_unsure = 0
        for j in range(n_waiting):
            i = waiting[j]
            odds = odds_of_keeping(t, 2 * i, is_first) * odds_of_keeping(t, 2 * i + 1, is_first)
            odds = rough_log2(odds) + <float>0.5 * prior[i]
            if fabsf(odds) < sure:
                waiting[n_unsure] = i
                n_unsure += 1
                continue
            prior[i] = row[i] >> ODDS_SHIFT  # in half bits
            row[i] = row[i] & ALLELES | min(<int>(2 * trust * fabsf(odds)), MAX_ODDS) << ODDS_SHIFT
            t.unknown[i] = t.unknown[i] >> 1 << 1
            if odds < 0:
                flipped[i] ^= 1
                t.rank[2 * i], t.rank[2 * i + 1] = t.rank[2 * i + 1], t.rank[2 * i]
                t.order[t.rank[2 * i]], t.order[t.rank[2 * i + 1]] = 2 * i, 2 * i + 1
        n_waiting, sure = n_unsure, 0
    if seen & IS_MISSING:
        for i in range(n):
            if row[i] & IS_MISSING:
                row[i] = IS_MISSING | impute(t, 2 * i) | impute(t, 2 * i + 1) << 1
    for i in range(n):
        row[i] ^= (is_heterozygous(row[i]) & flipped[i]) * ALLELES


cdef void sort_by_snp(
    Transform *t, Py_ssize_t n_haplotypes, int32_t *order, int32_t *divergence
) noexcept nogil:
    """Write the next order and divergence: Durbin's algorithm 2, without branches."""
    cdef int32_t zeros = 0, ones = n_haplotypes, since_zero = t.here, since_one = t.here
    cdef int32_t haplotype, place, is_one
    cdef const uint64_t *ahead = t.ahead
    cdef Py_ssize_t r
    for r in range(n_haplotypes):
        ones -= ahead[r] & 1
    for r in range(n_haplotypes):
        haplotype = t.order[r]
        is_one = -<int32_t>(ahead[haplotype] & 1)  # all bits set, or none
        since_zero, since_one = max(since_zero, t.divergence[r]), max(since_one, t.divergence[r])
        place = ones & is_one | zeros & ~is_one
        order[place], t.rank[haplotype] = haplotype, place
        divergence[place] = since_one & is_one | since_zero & ~is_one
        since_zero, since_one = since_zero & is_one, since_one & ~is_one
        zeros, ones = zeros + 1 + is_one, ones - is_one


def sweep(uint8_t[:, ::1] cells, const int32_t[::1] place, bint backward, bint is_first):
    """Improve the phase of `cells` (SNP x sample) in one pass, and impute the missing.

    A cell starts as 0 for AA, 1 for AB, 3 for BB, or `MISSING`. Its lowest two bits end as the
    haplotypes' alleles. `place` is each SNP's rising position, `MEAN_SPACING` apart on average.
    Sweeps must alternate in direction.
    """
    cdef Py_ssize_t m = cells.shape[0], n = cells.shape[1], step, j
    if place.shape[0] != m:
        raise ValueError("there must be a place for each SNP")
    if not m or not n:
        return
    rising = np.asarray(place)
    cdef int32_t[::1] along = np.pad(
        rising[m - 1] - rising[::-1] if backward else rising - rising[0], (0, LOOKAHEAD), "edge"
    )
    # Both orders are padded with a dummy haplotype, which matches nothing.
    cdef int32_t[:, ::1] order = np.full((2, 2 * (n + NEIGHBOURS)), 2 * n, np.int32)
    cdef int32_t[:, ::1] divergence = np.zeros_like(order)
    cdef int32_t[::1] rank = np.arange(2 * n, dtype=np.int32), waiting = np.empty(n + 1, np.int32)
    cdef uint64_t[::1] ahead = np.zeros(2 * n + 1, np.uint64), unknown = np.zeros(n + 1, np.uint64)
    cdef uint8_t[::1] flipped = np.zeros(n, np.uint8), prior = np.zeros(n, np.uint8)
    cdef uint8_t[::1] blank = np.zeros(n, np.uint8)
    cdef uint8_t *first_row = &cells[m - 1 if backward else 0, 0]
    cdef Py_ssize_t stride = -n if backward else n
    cdef uint8_t *row
    cdef Transform t
    order[0, NEIGHBOURS : NEIGHBOURS + 2 * n] = rank
    t.rank, t.ahead, t.unknown = &rank[0], &ahead[0], &unknown[0]
    t.length_ahead[0] = MISMATCH_LENGTH
    with nogil:
        for step in range(-LOOKAHEAD, m):
            row = first_row + stride * (step + LOOKAHEAD) if step + LOOKAHEAD < m else &blank[0]
            look_ahead(&t, row, n, is_first)
            if step < 0:
                continue
            t.order, t.divergence = &order[step & 1, NEIGHBOURS], &divergence[step & 1, NEIGHBOURS]
            t.here = t.divergence[0] = t.divergence[2 * n] = along[step]
            for j in range(1, LOOKAHEAD + 1):
                t.length_ahead[j] = LENGTH_OFFSET + (along[step + j] - t.here) / <float>SPACING
            row = first_row + stride * step
            if is_first:  # a constant argument, so that each case is compiled apart
                phase_snp(&t, row, n, &flipped[0], &prior[0], &waiting[0], True)
            else:
                phase_snp(&t, row, n, &flipped[0], &prior[0], &waiting[0], False)
            sort_by_snp(
                &t, 2 * n, &order[~step & 1, NEIGHBOURS], &divergence[~step & 1, NEIGHBOURS]
            )


# Phased samples are [sample, plane, byte]. A SNP is a bit in each plane, from the lowest.
cdef enum:
    PLANES = 3  # the two haplotypes, and where they are known
    KNOWN = 2
    WORD_SNPS = 56  # what eight bytes hold from any bit of the first
    MAX_REPAIRS = 2
    MIN_RESUMED = 40  # the known SNPs of a word that must match for a match to go on after a break
    MAX_SNPS = 512
    MAX_CANDIDATES = 32  # of a haplotype, from both sides' orders

FLANK = MAX_SNPS
MAX_DEPTH = MAX_CANDIDATES // 4
PADDING_BYTES = (MAX_SNPS + 2 * WORD_SNPS) // 8 + 8

cdef struct Side:
    const uint8_t *bits
    Py_ssize_t width  # of a plane, in bytes
    Py_ssize_t start  # the first SNP beside the locus


cdef inline uint64_t word_at(const uint8_t *plane, Py_ssize_t snp) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, plane + (snp >> 3), sizeof(word))
    return word >> (snp & 7) & ((<uint64_t>1) << WORD_SNPS) - 1


cdef inline int match_length(const Side *side, int32_t own, int32_t other) noexcept nogil:
    """Return how many known SNPs two haplotypes share from the locus outwards.

    A break is taken for a genotype or switch error if any two of the samples' haplotypes match
    over the next word. The match then goes on, but each break halves what further SNPs count.
    """
    cdef Py_ssize_t width = side.width, snp = side.start, stop = snp + MAX_SNPS
    cdef const uint8_t *mine = side.bits + (own >> 1) * PLANES * width
    cdef const uint8_t *theirs = side.bits + (other >> 1) * PLANES * width
    cdef int a = own & 1, b = other & 1, repairs = 0, total = 0, switches, same
    cdef uint64_t known, differences
    while snp < stop:
        known = word_at(mine + KNOWN * width, snp) & word_at(theirs + KNOWN * width, snp)
        known &= ((<uint64_t>1) << min(stop - snp, WORD_SNPS)) - 1
        differences = (word_at(mine + a * width, snp) ^ word_at(theirs + b * width, snp)) & known
        if not differences:
            total += count_bits(known) >> repairs
            snp += WORD_SNPS
            continue
        same = trailing_zeros(differences)
        total += count_bits(known & ((<uint64_t>1) << same) - 1) >> repairs
        snp += same + 1
        known = word_at(mine + KNOWN * width, snp) & word_at(theirs + KNOWN * width, snp)
        if repairs == MAX_REPAIRS or count_bits(known) < MIN_RESUMED:
            break
        for switches in range(4):
            differences = word_at(mine + (a ^ switches >> 1) * width, snp)
            differences ^= word_at(theirs + (b ^ switches & 1) * width, snp)
            if not differences & known:
                a, b, repairs = a ^ switches >> 1, b ^ switches & 1, repairs + 1
                break
        else:
            break
    return total


cdef check_side(const uint8_t[:, :, ::1] bits, const int32_t[::1] order, Py_ssize_t snp):
    if bits.shape[1] != PLANES or order.shape[0] != 2 * bits.shape[0]:
        raise ValueError("there must be three planes and two haplotypes for each sample")
    if not 0 <= snp <= 8 * (bits.shape[2] - PADDING_BYTES):
        raise ValueError("the SNP is outside the planes, or they lack their padding")


def sort_from(const uint8_t[:, :, ::1] bits, int32_t[::1] order, Py_ssize_t start, Py_ssize_t stop):
    """Take `order`, which sorts haplotypes by their SNPs from `stop` on, back to `start`."""
    check_side(bits, order, start)
    check_side(bits, order, stop)
    cdef Py_ssize_t n = order.shape[0], h, key, size
    cdef uint8_t[::1] keys = np.empty(n, np.uint8)
    cdef int32_t[::1] before = np.empty(n, np.int32)
    cdef int32_t places[257]
    with nogil:
        while stop > start:  # a counting sort, by eight SNPs at a time
            size = min(stop - start, 8)
            stop -= size
            memset(places, 0, sizeof(places))
            for h in range(n):
                keys[h] = word_at(&bits[h >> 1, h & 1, 0], stop) & (1 << size) - 1
                places[keys[h] + 1] += 1
                before[h] = order[h]
            for key in range(256):
                places[key + 1] += places[key]
            for h in range(n):
                key = keys[before[h]]
                order[places[key]] = before[h]
                places[key] += 1


cdef struct Candidates:
    int32_t other[MAX_CANDIDATES]
    int32_t key[MAX_CANDIDATES]  # the match's length and then its slot, or 0 for none
    int16_t left[MAX_CANDIDATES]
    int16_t right[MAX_CANDIDATES]


cdef inline void offer(Candidates *c, int slot, int32_t other, int left, int right) noexcept nogil:
    c.other[slot], c.left[slot], c.right[slot] = other, left, right
    c.key[slot] = ((left + right) * MAX_CANDIDATES + slot) * (left + right > 0)


cdef inline void keep_best(
    Candidates *c, int used, int k, int32_t *neighbour, int16_t *left, int16_t *right
) noexcept nogil:
    """Write the `k` longest matches, of each sample only one. Counting avoids a sort's branches."""
    cdef int32_t key[MAX_CANDIDATES]
    cdef int32_t rank[MAX_CANDIDATES]
    cdef int32_t at_rank[MAX_CANDIDATES]
    cdef int i, j
    for j in range(MAX_CANDIDATES):
        key[j], rank[j] = c.key[j], 0
    for i in range(used):
        for j in range(MAX_CANDIDATES):
            key[j] &= -<int>(((c.other[i] ^ c.other[j]) > 1) | (c.key[i] <= c.key[j]))
    for i in range(used):
        for j in range(MAX_CANDIDATES):
            rank[j] += key[i] > key[j]
    memset(at_rank, -1, sizeof(at_rank))
    for j in range(used):
        at_rank[rank[j]] = j if key[j] else -1
    for j in range(k):
        i = at_rank[j] if j < used else -1
        neighbour[j] = c.other[i] if i >= 0 else -1
        left[j] = c.left[i] if i >= 0 else 0
        right[j] = c.right[i] if i >= 0 else 0


def longest_matches(
    const uint8_t[:, :, ::1] leftward,
    const int32_t[::1] left_order,
    Py_ssize_t left_start,
    const uint8_t[:, :, ::1] rightward,
    const int32_t[::1] right_order,
    Py_ssize_t right_start,
    Py_ssize_t depth,
    int32_t[:, ::1] neighbour,
    int16_t[:, ::1] left,
    int16_t[:, ::1] right,
):
    """Fill each haplotype's longest matches on both sides of a locus; -1 where there are no more.

    `leftward` has the SNPs in reverse. Each side's order is from `sort_from` at its start. The
    `depth` haplotypes above and below in both orders are tried.
    """
    check_side(leftward, left_order, left_start)
    check_side(rightward, right_order, right_start)
    cdef Py_ssize_t n = left_order.shape[0], k = neighbour.shape[1], r, side, at
    if not n == right_order.shape[0] == neighbour.shape[0] == left.shape[0] == right.shape[0]:
        raise ValueError("there must be a row for each haplotype")
    if not 0 < k == left.shape[1] == right.shape[1]:
        raise ValueError("the results differ in width, or have none")
    if not n:
        return
    if not 0 < 4 * depth <= MAX_CANDIDATES:
        raise ValueError("the depth is too great, or there is none")
    cdef int32_t[::1] left_rank = np.empty(n, np.int32)
    cdef uint8_t[:, ::1] room = np.zeros((n, sizeof(Candidates)), np.uint8)
    cdef Candidates *found = <Candidates *>&room[0, 0]
    cdef Side to_left = Side(&leftward[0, 0, 0], leftward.shape[2], left_start)
    cdef Side to_right = Side(&rightward[0, 0, 0], rightward.shape[2], right_start)
    cdef const int32_t *order
    cdef int32_t own, other
    cdef int slot, leftwards, rightwards
    with nogil:
        for r in range(n):
            left_rank[left_order[r]] = r
        for side in range(2):
            order = &right_order[0] if side else &left_order[0]
            for r in range(n):
                for at in range(r + 1, min(r + depth + 1, n)):
                    own, other, slot = order[r], order[at], 2 * (side * depth + at - r - 1)
                    if own == other ^ 1 or side and abs(left_rank[own] - left_rank[other]) <= depth:
                        continue
                    leftwards = match_length(&to_left, own, other)
                    rightwards = match_length(&to_right, own, other)
                    offer(&found[own], slot, other, leftwards, rightwards)
                    offer(&found[other], slot + 1, own, leftwards, rightwards)
        for r in range(n):
            keep_best(&found[r], 4 * depth, k, &neighbour[r, 0], &left[r, 0], &right[r, 0])
