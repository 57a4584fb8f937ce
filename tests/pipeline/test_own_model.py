"""A user's own model, through `analyze` and the later stages."""

from dataclasses import dataclass

import numpy as np
import pytest

from cnvlib import InputError, Study, analyze, evaluate, hmm, simulate

MEANS = np.array([-3.0, -0.45, 0, 0.26, 0.45])


@dataclass(frozen=True)
class Normal(hmm.EmissionModel):
    variables = ("lrr", "lrr_sd", "gc")

    widening: float = 1.0

    def log_emissions(self, signal, ploidy):
        assert signal["lrr_sd"].shape + signal["gc"].shape == (
            len(signal["lrr"]),
            1,
            1,
            signal["lrr"].shape[1],
        )
        z = (signal["lrr"][..., None] - MEANS) / (self.widening * signal["lrr_sd"][..., None])
        return -0.5 * np.minimum(z**2, 25)


class Plain(hmm.Model):
    """No dataclass, and not derived from any model that `analyze` knows."""

    copies = Normal.copies

    def __init__(self, inner):
        self.__dict__["inner"] = inner

    def bind(self, data):
        return self.inner.bind(data)


@pytest.fixture(scope="module")
def made():
    return simulate.cohort(40, 2500, rng=4, rare_rate=3e-4, marker_sd=0.01, wave_sd=0.01)


@pytest.mark.parametrize("model", [Normal(1.1), Plain(Normal(1.1))], ids=["emissions", "chain"])
def test_it_gets_quality_control_calls_and_a_score_test(made, model):
    study = analyze(made.data, reference=model, phenotype="case", covariates="age")
    assert (study.method, study.associations.attrs["test"]) == ("custom", "score")
    assert study.qc["passed"].all()
    assert evaluate.matched(made.truth.query("n_markers >= 15"), study.calls).all()
    assert evaluate.matched(study.calls, made.truth).mean() > 0.9


def test_its_study_is_saved_and_goes_back_to_the_signal(made, tmp_path):
    lrr = made.data.values("lrr").copy()
    lrr[0, 3] = np.nan
    analyze(made.data.assign(lrr=lrr), reference=Normal(1.2)).save(tmp_path / "study")
    study = Study.load(tmp_path / "study").associate("case")
    assert study.reference == Normal(1.2)
    z = (lrr[:, :9, None] - MEANS) / (1.2 * study.qc["lrr_sd"].to_numpy()[:, None, None])
    found = hmm.log_emissions(study.data.isel(markers=slice(9)))
    np.testing.assert_allclose(found, np.nan_to_num(-0.5 * np.minimum(z**2, 25)), atol=1e-4)


def test_its_transitions_are_used(made):
    def never_changing(self, pos, ploidy):
        return np.broadcast_to(np.eye(5)[ploidy], (len(pos), 5, 5))

    model = type("Still", (Normal,), {"transitions": never_changing})()
    assert analyze(made.data, reference=model).calls.empty


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"copies": (1, 2, 3)}, "every number from 0"),
        ({"variables": ("theta",)}, "no 'theta'"),
        ({"log_emissions": lambda _, signal, ploidy: signal["lrr"]}, "must return shape"),
        ({"log_emissions": lambda _, s, p: s["lrr"][..., None] + [np.inf] * 5}, "plus infinity"),
        ({"transitions": lambda _, pos, ploidy: np.eye(5)}, "transitions must return shape"),
        ({"transitions": lambda _, pos, ploidy: np.ones((len(pos), 5, 5))}, "sum to 1"),
    ],
)
def test_what_it_returns_is_checked(made, changes, message):
    with pytest.raises(InputError, match=message):
        analyze(made.data, reference=type("Wrong", (Normal,), changes)())


def test_a_model_is_no_method(made):
    with pytest.raises(InputError, match="as reference="):
        analyze(made.data, method=Normal())
