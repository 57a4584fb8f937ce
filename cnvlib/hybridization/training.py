"""Fitting the model to one array's log intensities, by robust non-linear least squares."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cnvlib._core.tiles import Doubles, Mask
from cnvlib.hybridization.model import HybridizationModel
from cnvlib.hybridization.probes import CODES, Probes

MAX_ROUNDS = 60
BELOW_BACKGROUND = 0.001  # the share of probes that may read lower than their background
_TOLERANCE = 1e-4  # the relative gain that still counts
_DEGREES = 8  # of Student's t
_GENOTYPES = np.array([[1, 0], [0.5, 0.5], [0, 1]])


class _Duplexes:
    """Which stacks and mismatches each probe forms with one target, as sparse indicators."""

    def __init__(self, probes: Probes, target: int) -> None:
        bases, wanted = CODES[probes.letters], CODES[probes.wanted(target)]
        paired = (bases == wanted) & (bases >= 0)
        self.stacks = _indicators(paired[:, :-1] & paired[:, 1:], 4 * bases[:, :-1] + bases[:, 1:])
        self.mismatches = _indicators(bases != wanted, 4 * bases + wanted)

    def gradient(self, stacking: Doubles, weights: Doubles) -> Doubles:
        """Return the energy's derivatives by stacking, weights, mismatch pair and position."""
        ones = np.ones(len(weights) + 1), np.ones(16)
        return np.hstack([self.stacks @ _chain(weights, stacking), self.mismatches @ _chain(*ones)])


def _indicators(present: Mask, kinds: NDArray[np.integer]) -> sparse.csr_array:
    rows, positions = np.nonzero(present)
    entries = np.ones(len(rows)), (rows, 16 * positions + kinds[present])
    return sparse.csr_array(entries, shape=(len(present), 16 * present.shape[1]))


def _chain(by_position: Doubles, by_kind: Doubles) -> Doubles:
    """Return the derivatives of their outer product, by `by_kind` and then `by_position`."""
    return np.hstack(
        [
            np.kron(by_position[:, None], np.eye(16)),
            np.kron(np.eye(len(by_position)), by_kind[:, None]),
        ]
    )


class _Problem:
    """Parameters are one vector: those of the energy, then log amount and background."""

    def __init__(self, probes: Probes, intensities: Doubles, sets: NDArray[np.intp]) -> None:
        self.probes, self.observed, self.sets = probes, np.log(intensities), sets
        self.duplexes = [_Duplexes(probes, target) for target in (0, 1)]
        length = probes.letters.shape[1]
        self.sizes = [16, length - 1, 16, length, 16, 1, 3]
        bases = CODES[probes.letters]
        counts = np.stack([(bases == base).sum(1) for base in range(4)], axis=1)
        excess = counts - counts.mean(1, keepdims=True)
        self.products = (excess[:, :, None] * excess[:, None]).reshape(-1, 16)
        gc = counts[:, 1:3].sum(1) / counts.sum(1)
        self.powers = np.vander(4 * gc - 2, 3, increasing=True)
        self.shares = np.full((2, len(sets)), 0.5)  # of the amount, for A and B

    def split(self, vector: Doubles) -> list[Doubles]:
        return np.split(vector, np.cumsum(self.sizes)[:-1])

    def model(self, vector: Doubles) -> HybridizationModel:
        stacking, weights, pair, position, folding, amount, background = self.split(vector)
        return HybridizationModel(
            stacking.reshape(4, 4) * weights.mean(),
            weights / weights.mean(),
            position,
            pair.reshape(4, 4),
            folding.reshape(4, 4),
            float(np.exp(amount[0])),
            background,
        )

    def start(self) -> Doubles:
        """Return log-linear energies, from alternating least squares on the perfect matches."""
        low, middle, high = np.quantile(self.observed, [0.01, 0.5, 0.99])
        amount, background = high + 1, low - 0.5
        matched = [np.flatnonzero(each.mismatches.sum(1) == 0) for each in self.duplexes]
        rows = np.union1d(*matched)
        stacks = self.duplexes[0].stacks.maximum(self.duplexes[1].stacks)[rows]
        gram, moments = (stacks.T @ stacks).toarray(), stacks.T @ (amount - self.observed[rows])
        weights = np.ones(self.sizes[1])
        stacking = np.full(16, (amount - middle) / len(weights))
        for part in [slice(0, 16), slice(16, None)] * 3:
            chain = _chain(weights, stacking)[:, part]
            current = weights if part.start else stacking
            normal = chain.T @ gram @ chain
            ridge = 1e-4 * np.trace(normal) / len(normal) * np.eye(len(normal))
            current += np.linalg.solve(normal + ridge, chain.T @ moments - normal @ current)
        penalty = np.full(self.sizes[3], 1.5 + 2 * stacking.mean())
        return np.r_[
            stacking, weights, np.zeros(16), penalty, np.zeros(16), amount, background, 0, 0
        ]

    def call_genotypes(self, vector: Doubles) -> None:
        """Give each SNP the genotype that best explains how its probes differ from each other."""
        model = self.model(vector)
        affinities, background = model.responses(self.probes)
        residuals = self.observed - np.log(model.amount * _GENOTYPES @ affinities + background)
        size = np.bincount(self.sets).clip(1)
        spread = [
            np.bincount(self.sets, r * r) - np.bincount(self.sets, r) ** 2 / size for r in residuals
        ]
        self.shares = _GENOTYPES[np.argmin(spread, axis=0)[self.sets]].T

    def residuals(self, vector: Doubles) -> Doubles:
        model = self.model(vector)
        affinities, background = model.responses(self.probes)
        return self.observed - np.log(model.amount * (self.shares * affinities).sum(0) + background)

    def jacobian(self, vector: Doubles) -> Doubles:
        model, (stacking, weights, *_) = self.model(vector), self.split(vector)
        affinities, background = model.responses(self.probes)
        bound = model.amount * self.shares * affinities
        fitted = bound.sum(0) + background
        slopes = -bound * (1 - affinities) / fitted
        by_energy = self.duplexes[0].gradient(stacking, weights) * slopes[0][:, None]
        by_energy += self.duplexes[1].gradient(stacking, weights) * slopes[1][:, None]
        by_folding = self.products * slopes.sum(0)[:, None]
        by_background = self.powers * (background / fitted)[:, None]
        return np.column_stack([by_energy, by_folding, bound.sum(0) / fitted, by_background])


def train(probes: Probes, intensities: Doubles, sets: NDArray[np.intp]) -> HybridizationModel:
    """Fit probes that see two copies. `sets` numbers their markers, whose genotypes are unknown."""
    problem = _Problem(probes, intensities, sets)
    start = problem.start()
    # Wide priors, which only settle what the data leaves open, such as unused positions.
    precision = np.repeat(np.array([0.5, 0.5, 0.5, 1, 0.02, 1, 1]) ** -2.0, problem.sizes)
    vector, converged = _minimise(problem, start, start, precision)
    # Too high a background would leave weak probes with no signal at all on other arrays.
    room = np.quantile(problem.observed - problem.powers @ vector[-3:], BELOW_BACKGROUND)
    if room < 0:
        vector[-3] += room
        start[-3:], precision[-3:] = vector[-3:], 1e12
        vector, converged = _minimise(problem, vector, start, precision)
    problem.shares[:] = 0.5  # calling genotypes would find a correlation in any noise
    fitted = problem.observed - problem.residuals(vector)
    r = correlation(fitted, problem.observed)
    return replace(problem.model(vector), correlation=r, converged=converged)


def correlation(first: Doubles, second: Doubles) -> float:
    """Return Pearson's r, or 0 where nothing varies."""
    varies = len(first) > 2 and np.ptp(first) > 0 and np.ptp(second) > 0
    return float(np.corrcoef(first, second)[0, 1]) if varies else 0.0


def _minimise(
    problem: _Problem, vector: Doubles, prior: Doubles, precision: Doubles
) -> tuple[Doubles, bool]:
    """Alternate genotype calls, robust weights and Levenberg-Marquardt steps."""
    damping = 1e-3
    for _ in range(MAX_ROUNDS):
        problem.call_genotypes(vector)
        residuals = problem.residuals(vector)
        variance = max(float(np.mean(residuals**2)), 1e-6)
        weight = (_DEGREES + 1) / (_DEGREES * variance + residuals**2)
        cost = weight @ residuals**2 + precision @ (vector - prior) ** 2
        rooted = problem.jacobian(vector) * np.sqrt(weight)[:, None]
        normal = rooted.T @ rooted + np.diag(precision)
        slope = rooted.T @ (np.sqrt(weight) * residuals) - precision * (vector - prior)
        gain = -1.0
        while not gain > 0 and damping < 1e6:
            step = np.linalg.solve(normal + damping * np.diag(np.diag(normal)), slope)
            trial = vector + step / max(np.abs(step).max(), 1)
            misfit = weight @ problem.residuals(trial) ** 2
            gain = float(cost - misfit - precision @ (trial - prior) ** 2)
            damping *= 0.1 if gain > 0 else 10
        if gain > 0:
            vector = trial
        if not gain > _TOLERANCE * cost:
            return vector, True
    return vector, False
