"""Clusters of samples at candidate loci. Samples are the vector lanes; NaN is an absent one."""

from libc.math cimport fabs, log

from cnvlib_ext.baf_bands cimport STATES, Bands, bands_at, state_densities
from cnvlib_ext.simd cimport (
    LANES, choose, flush_subnormals, lane_sum, load, mask, present, restore_subnormals, splat,
    store, vec, vlog, vsqrt, where,
)

cdef enum:
    DOF = 15  # of Student's t for a window's mean, which is nearer to normal than one marker's
    GRID = 4

cdef struct Sums:
    double log_likelihood
    double samples
    double noise_squares
    double noise_share
    double count[STATES]
    double precision[STATES]
    double total[STATES]

cdef struct Prior:
    float strength_sd
    float min_strength
    float max_strength
    float scale_samples
    float sparsity
    float tolerance


cdef Sums expect(
    const float *score, const float *variance, const float *baf, Py_ssize_t n, const float *means,
    const float *shares, const float *spreads, float scale, float *memberships,
) noexcept nogil:
    cdef Sums sums
    cdef vec count[STATES]
    cdef vec precision[STATES]
    cdef vec total[STATES]
    cdef vec joint[STATES]
    cdef vec inverse[STATES]
    cdef vec ratio[STATES]
    cdef vec log_likelihood = splat(0), seen = splat(0), squares = splat(0), share = splat(0)
    cdef vec z, noise, off, power, density, weight, q, part
    cdef mask there
    cdef Py_ssize_t block, at
    cdef int k
    for k in range(STATES):
        count[k] = precision[k] = total[k] = joint[k] = inverse[k] = ratio[k] = splat(0)
    for block in range((n + LANES - 1) // LANES):
        at = block * LANES
        z = load(score + at, n - at)
        there = present(z)
        z, noise = where(there, z), choose(there, load(variance + at, n - at) * scale, splat(1))
        density = splat(1e-30)
        for k in range(STATES):
            if shares[k] > 0:
                power = splat(1) / vsqrt(noise + spreads[k] * spreads[k])
                inverse[k], off = power * power, (z - means[k]) * power
                ratio[k] = splat(DOF) / (splat(DOF) + off * off)
                off = ratio[k] * ratio[k]
                off = off * off
                joint[k] = where(
                    there, off * off * power * load(baf + k * n + at, n - at) * shares[k]
                )
                density = density + joint[k]
        log_likelihood = log_likelihood + where(there, vlog(density))
        seen, density = seen + where(there, splat(1)), splat(1) / density
        for k in range(STATES):
            q = splat(0)
            if shares[k] > 0:
                q, off, part = joint[k] * density, z - means[k], noise * inverse[k]
                weight = q * ratio[k] * inverse[k] * splat((DOF + 1.0) / DOF)
                count[k], precision[k] = count[k] + q, precision[k] + weight
                total[k] = total[k] + weight * z
                squares, share = squares + weight * off * off * part, share + q * part
            store(memberships + k * n + at, q, n - at)
    sums.log_likelihood, sums.samples = lane_sum(log_likelihood), lane_sum(seen)
    sums.noise_squares, sums.noise_share = lane_sum(squares), lane_sum(share)
    for k in range(STATES):
        sums.count[k], sums.precision[k] = lane_sum(count[k]), lane_sum(precision[k])
        sums.total[k] = lane_sum(total[k])
    return sums


cdef void keep_order(Sums *sums, const float *steps, Prior *prior, float *means) noexcept nogil:
    """Hold each mean beyond its neighbour that is nearer to the largest cluster."""
    cdef int largest = 0, k
    for k in range(STATES):
        if sums.count[k] > sums.count[largest]:
            largest = k
    for k in range(largest + 1, STATES):
        means[k] = max(means[k], means[k - 1] + prior.min_strength * (steps[k] - steps[k - 1]))
    for k in range(largest - 1, -1, -1):
        means[k] = min(means[k], means[k + 1] - prior.min_strength * (steps[k + 1] - steps[k]))


cdef double move_means(
    Sums *sums, const float *steps, const float *deviations, Prior *prior, float *means
) noexcept nogil:
    """Set each mean to a level, plus a strength times its step, plus a deviation of its own.

    Return the log prior of those, less Laplace's volume terms.
    """
    cdef double weight[STATES]
    cdef double observed[STATES]
    cdef double w = 1e-9, wg = 0, wgg = 0, wy = 0, wgy = 0, own, information, strength, level, off
    cdef double stiffness = 1.0 / (prior.strength_sd * prior.strength_sd), cost
    cdef int k
    for k in range(STATES):
        observed[k] = sums.total[k] / (sums.precision[k] + 1e-9)
        weight[k] = sums.precision[k] / (1 + sums.precision[k] * deviations[k] * deviations[k])
        w, wy = w + weight[k], wy + weight[k] * observed[k]
        wg, wgg = wg + weight[k] * steps[k], wgg + weight[k] * steps[k] * steps[k]
        wgy += weight[k] * steps[k] * observed[k]
    information = max(wgg - wg * wg / w, 0.0)
    strength = (wgy - wg * wy / w + stiffness) / (information + stiffness)
    strength = min(max(strength, <double>prior.min_strength), <double>prior.max_strength)
    level = (wy - strength * wg) / w
    cost = (strength - 1) * (strength - 1) * stiffness + log(1 + information / stiffness)
    for k in range(STATES):
        own, off = deviations[k] * deviations[k], observed[k] - level - strength * steps[k]
        means[k] = level + strength * steps[k] + own * weight[k] * off
        cost += own * weight[k] * weight[k] * off * off
    keep_order(sums, steps, prior, means)
    return -cost / 2


def fit(
    const float[:, ::1] score, const float[:, ::1] variance, const float[:, :, ::1] baf,
    const Py_ssize_t[::1] window, const float[:, ::1] steps, const float[:, ::1] deviations,
    const float[:, ::1] spreads, Prior prior, int max_steps, float[:, ::1] means,
    float[:, ::1] shares, float[::1] scale, float[:, :, ::1] memberships, double[::1] evidence,
):
    """Fit each mixture by EM, from the `means`, `shares` and `scale` that it comes with.

    Mixture i is of the samples' `score` and `variance` in `window[i]`, and of `baf[i]`, which holds
    [state, sample] likelihoods. A state is Student's t, of variance `scale * variance + spread**2`.
    `evidence` gets the log likelihood, with the log prior of the means.
    """
    cdef Py_ssize_t n = score.shape[1], fits = window.shape[0], i
    cdef int step, k
    cdef double before, log_prior, kept
    cdef unsigned flags
    cdef Sums sums
    by_state = {(fits, STATES), (steps.shape[0], steps.shape[1]), (means.shape[0], means.shape[1])}
    by_state |= {(spreads.shape[0], spreads.shape[1]), (shares.shape[0], shares.shape[1])}
    by_state |= {(deviations.shape[0], deviations.shape[1]), (baf.shape[0], baf.shape[1])}
    by_state.add((memberships.shape[0], memberships.shape[1]))
    if (
        len(by_state) > 1 or n < 1 or (variance.shape[0], variance.shape[1]) != (score.shape[0], n)
        or (baf.shape[2], memberships.shape[2]) != (n, n)
        or (scale.shape[0], evidence.shape[0]) != (fits, fits)
    ):
        raise ValueError("the arrays do not match")
    for i in range(fits):
        if not 0 <= window[i] < score.shape[0]:
            raise IndexError("a window is out of range")
    with nogil:
        flags = flush_subnormals()
        for i in range(fits):
            before, log_prior = -1e300, 0
            for step in range(max_steps + 1):
                sums = expect(
                    &score[window[i], 0], &variance[window[i], 0], &baf[i, 0, 0], n, &means[i, 0],
                    &shares[i, 0], &spreads[i, 0], scale[i], &memberships[i, 0, 0]
                )
                evidence[i] = sums.log_likelihood + log_prior
                if step == max_steps or fabs(evidence[i] - before) < prior.tolerance:
                    break
                before, kept = evidence[i], 0
                log_prior = move_means(&sums, &steps[i, 0], &deviations[i, 0], &prior, &means[i, 0])
                scale[i] = (scale[i] * sums.noise_squares + prior.scale_samples) / (
                    sums.noise_share + prior.scale_samples
                )
                for k in range(STATES):
                    # A sparse prior: a cluster that cannot hold part of one sample is dropped.
                    shares[i, k] = max(sums.count[k] - prior.sparsity, 0.0)
                    kept += shares[i, k]
                for k in range(STATES):
                    shares[i, k] = shares[i, k] / (kept + 1e-9)
        restore_subnormals(flags)


cdef int check_baf(
    const float[:, ::1] baf, const float[::1] inverse_scale, const float[:, ::1] markers,
    const Py_ssize_t[::1] window, Py_ssize_t windows, const float[::1] gain,
) except -1:
    if (
        (inverse_scale.shape[0], window.shape[0]) != (baf.shape[1], baf.shape[0])
        or (markers.shape[0], markers.shape[1], gain.shape[0]) != (baf.shape[0], 4, 2)
    ):
        raise ValueError("the arrays do not match")
    for j in range(window.shape[0]):
        if not 0 <= window[j] < windows:
            raise IndexError("a window is out of range")
    return 0


def baf_by_sample(
    const float[:, ::1] baf, const float[::1] inverse_scale, const float[:, ::1] markers,
    const Py_ssize_t[::1] window, const float[::1] gain, float outliers, float[:, :, ::1] out,
):
    """Add the log likelihoods of `baf` [marker, sample] to out[marker's window, state, sample].

    `markers` holds the SDs of heterozygotes and homozygotes, and then their shares.
    """
    cdef Py_ssize_t n = baf.shape[1], j, block, at
    cdef int k
    cdef vec b
    cdef vec densities[STATES]
    cdef float *target
    check_baf(baf, inverse_scale, markers, window, out.shape[0], gain)
    if (out.shape[1], out.shape[2]) != (STATES, n):
        raise ValueError("out must be windows x states x samples")
    with nogil:
        for j in range(baf.shape[0]):
            for block in range((n + LANES - 1) // LANES):
                at = block * LANES
                b = load(&baf[j, at], n - at)
                state_densities(
                    bands_at(
                        b, load(&inverse_scale[at], n - at), markers[j, 0], markers[j, 1], &gain[0]
                    ),
                    markers[j, 2], markers[j, 3], densities
                )
                for k in range(STATES):
                    target = &out[window[j], k, at]
                    store(
                        target,
                        load(target, n - at) + where(present(b), vlog(densities[k] + outliers)),
                        n - at
                    )


def baf_by_cluster(
    const float[:, ::1] baf, const float[::1] inverse_scale, const float[:, ::1] markers,
    const Py_ssize_t[::1] window, const float[::1] gain, float outliers,
    const float[:, :, ::1] memberships, const float[::1] heterozygosities,
    float[:, :, :, ::1] out,
):
    """Set out[marker, heterozygosity, cluster, state] to the cluster's log likelihood of BAF."""
    cdef Py_ssize_t n = baf.shape[1], j, block, at
    cdef int h, k, cluster
    cdef vec b
    cdef mask there
    cdef Bands bands
    cdef vec densities[STATES]
    cdef vec weights[STATES]
    cdef vec sums[GRID][STATES][STATES]
    check_baf(baf, inverse_scale, markers, window, memberships.shape[0], gain)
    if (
        (memberships.shape[1], memberships.shape[2], heterozygosities.shape[0]) != (STATES, n, GRID)
        or (out.shape[0], out.shape[1]) != (baf.shape[0], GRID)
        or (out.shape[2], out.shape[3]) != (STATES, STATES)
    ):
        raise ValueError("the arrays do not match")
    with nogil:
        for j in range(baf.shape[0]):
            for h in range(GRID):
                for cluster in range(STATES):
                    for k in range(STATES):
                        sums[h][cluster][k] = splat(0)
            for block in range((n + LANES - 1) // LANES):
                at = block * LANES
                b = load(&baf[j, at], n - at)
                there = present(b)
                bands = bands_at(
                    b, load(&inverse_scale[at], n - at), markers[j, 0], markers[j, 1], &gain[0]
                )
                for cluster in range(STATES):
                    weights[cluster] = where(
                        there, load(&memberships[window[j], cluster, at], n - at)
                    )
                for h in range(GRID):
                    state_densities(bands, heterozygosities[h], 1 - heterozygosities[h], densities)
                    for k in range(STATES):
                        b = where(there, vlog(densities[k] + outliers))
                        for cluster in range(STATES):
                            sums[h][cluster][k] = sums[h][cluster][k] + weights[cluster] * b
            for h in range(GRID):
                for cluster in range(STATES):
                    for k in range(STATES):
                        out[j, h, cluster, k] = lane_sum(sums[h][cluster][k])
