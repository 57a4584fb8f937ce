# A fitted null model as the regression kernels see it. Samples lie in places, stratum by stratum;
# each stratum is padded to 16 places and the whole to 64, with zeros in every array.
from cnvlib_ext.simd cimport LANES, vec


cdef struct PaddedNull:
    Py_ssize_t n  # vectors
    Py_ssize_t n_strata
    Py_ssize_t n_covariates
    const Py_ssize_t *bounds  # each stratum's first place, and the end
    const vec *basis  # covariates, centred in each stratum and orthonormal under the weights
    const vec *outcome
    const vec *eta
    const vec *mean
    const vec *weight
    const double *residual


cdef inline PaddedNull view(object null, Py_ssize_t n_padded) except *:
    """Point into the arrays of `null`, which must outlive the result."""
    cdef const Py_ssize_t[::1] bounds = null.bounds
    cdef const float[:, ::1] basis = null.basis
    cdef const float[:, ::1] fitted = null.fitted
    cdef const double[::1] residual = null.residual
    cdef Py_ssize_t b, n_strata = bounds.shape[0] - 1
    if n_padded % 64 or n_strata < 1 or bounds[0] != 0 or bounds[n_strata] != n_padded:
        raise ValueError("the strata must fill the places")
    for b in range(n_strata):
        if bounds[b] % 16 or bounds[b] >= bounds[b + 1]:
            raise ValueError("strata must rise by whole vectors")
    if fitted.shape[0] != 4 or not n_padded == fitted.shape[1] == basis.shape[1] == len(residual):
        raise ValueError("the null model and the columns differ in shape")
    cdef const vec *covariates = NULL
    if basis.shape[0]:
        covariates = <const vec *>&basis[0, 0]
    return PaddedNull(
        n_padded // LANES,
        n_strata,
        basis.shape[0],
        &bounds[0],
        covariates,
        <const vec *>&fitted[0, 0],
        <const vec *>&fitted[1, 0],
        <const vec *>&fitted[2, 0],
        <const vec *>&fitted[3, 0],
        &residual[0],
    )


cdef inline check_shapes(
    const PaddedNull *null, const float[:, ::1] columns, double[:, ::1] out, Py_ssize_t n_fields
):
    if columns.shape[1] != null.n * LANES:
        raise ValueError("the null model and the columns differ in shape")
    if out.shape[0] != columns.shape[0] or out.shape[1] != n_fields:
        raise ValueError("out must be columns by fields")


cdef inline Py_ssize_t start(const PaddedNull *null, Py_ssize_t stratum) noexcept nogil:
    """Return a stratum's first vector."""
    return null.bounds[stratum] // LANES
