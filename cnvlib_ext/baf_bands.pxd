# The density of BAF in each state. Folded at 1/2, it need not say which allele is gained.

from cnvlib_ext.simd cimport splat, vabs, vec

cdef enum:
    STATES = 5

cdef struct Bands:
    vec homozygous
    vec half
    vec thirds
    vec quarters


cdef inline vec band(vec distance, vec inverse_sd) noexcept nogil:
    """Return the density of Student's t with 7 degrees of freedom, whose peak is 0.385."""
    cdef vec z = distance * inverse_sd
    z = splat(7) / (splat(7) + z * z)
    z = z * z
    return z * z * inverse_sd * splat(0.385)


cdef inline Bands bands_at(
    vec baf, vec inverse_scale, float heterozygous_sd, float homozygous_sd, const float *gain
) noexcept nogil:
    """`gain` holds how far a third copy moves a heterozygote, and 1 / its band's relative width."""
    cdef Bands found
    cdef vec distance = vabs(baf - splat(0.5))
    cdef vec inner = inverse_scale * (<float>1 / heterozygous_sd)
    found.homozygous = band(splat(0.5) - distance, inverse_scale * (<float>1 / homozygous_sd))
    found.half = band(distance, inner)
    found.thirds = band(distance - gain[0], inner * gain[1])
    found.quarters = band(distance - splat(1.5 * gain[0]), inner * gain[1])
    return found


cdef inline void state_densities(
    Bands bands, float heterozygous, float homozygous, vec *out
) noexcept nogil:
    """Set the densities, given the shares of the genotypes at two copies.

    A gained haplotype mostly repeats one of the sample's own, so a gain has hardly more
    heterozygotes. Each of a pair of bands gets half of them.
    """
    cdef vec plain = bands.homozygous * homozygous, half = bands.half * heterozygous
    out[1] = bands.homozygous
    out[2] = plain + half
    out[0] = (splat(1) + out[2]) * splat(0.5)  # noise, or the signal of a similar sequence
    out[3] = plain + bands.thirds * splat(0.55 * heterozygous)
    out[4] = plain + half * splat(0.5) + bands.quarters * splat(0.3 * heterozygous)
