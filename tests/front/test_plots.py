import io
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from support import by_tile_only, process_pool

from cnvlib import ArrayData, InputError, assoc, hybridization, plot
from cnvlib.plot import canvas
from cnvlib.plot.axes import GenomeAxis


def labelled(ax, start):
    """Return x and y of the line whose label starts so."""
    (line,) = [line for line in ax.lines if line.get_label().startswith(start)]
    return line.get_data()


def texts(drawn):
    """Render, and return what the SVG shows as text."""
    file = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        np.ravel(drawn)[0].figure.savefig(file, format="svg")
    return list(ElementTree.fromstring(file.getvalue()).itertext())


@pytest.fixture
def top(study):
    hit = study.associations.loc[study.associations["p"].idxmin()]
    near = study.calls[(study.calls["chrom"] == hit["chrom"]) & (study.calls["copy_number"] == 1)]
    return near[(near["start"] < hit["pos"]) & (hit["pos"] <= near["end"])].iloc[-1]


def test_a_call_shows_its_own_markers_and_flanks(study, top):
    lrr, baf, probability = plot.call(by_tile_only(study.data), top, flank=5)
    span = study.data.marker_span(top["chrom"], top["start"], top["end"])
    own = study.data.sel(samples=top["sample"])
    x, y = labelled(lrr, "called loss")
    np.testing.assert_allclose(x * 1e6, own.values("pos")[span])
    np.testing.assert_allclose(y, own.values("lrr")[0, span], atol=1e-6)
    np.testing.assert_allclose(baf.lines[1].get_ydata(), own.values("baf")[0, span], atol=1e-6)
    wider = slice(span.start - 5, span.stop + 5)
    np.testing.assert_allclose(labelled(probability, "loss")[1], own.values("p_loss")[0, wider])


def test_any_kind_of_row_and_given_axes(study):
    row = study.calls.tail(1)
    _, axes = plt.subplots(3)
    assert list(plot.call(study.data, row, axes=axes)) == list(axes)
    for other in (row.iloc[0], next(row.itertuples()), row.iloc[0].to_dict()):
        assert plot.call(study.data, other)[0].get_title("left") == axes[0].get_title("left")


def test_a_family_shares_its_scale_and_legend(study, top):
    other = next(name for name in study.qc.index[1:] if name not in set(study.calls["sample"]))
    grid = plot.family(
        study.data, {"child": top["sample"], "mother": other}, top, calls=study.calls
    )
    assert grid.shape == (3, 2)
    assert grid[0, 0].get_ylim() == grid[0, 1].get_ylim()
    assert grid[0, 1].get_title("left") == f"mother: {other}"
    assert [text.get_text() for text in grid[0, 1].get_legend().texts] == ["called loss"]
    assert len(labelled(grid[0, 1], "called loss")[0]) == 0


def test_names_are_shown_as_written(study, markup, top):
    assert markup in texts(plot.genome(study.data, markup))
    assert markup in texts(plot.batches(study.qc))
    assert f"{markup} (45)" in texts(plot.heatmap(study.data, top, by="batch"))
    renamed = study.data.assign(**{markup: study.data.values("case")})
    assert markup in texts(plot.clusters(renamed, top, by=markup))
    hits = study.associations.copy()
    hits.attrs["phenotype"] = markup
    assert markup in texts(plot.manhattan(hits))


def test_a_dense_genome_is_thinned_but_keeps_a_small_call():
    n = 300_000
    markers = pd.DataFrame({"name": np.arange(n), "chrom": "1", "pos": 1 + 100 * np.arange(n)})
    lrr = np.zeros((1, n))
    lrr[0, 1001:1004] = -5
    data = ArrayData.from_arrays(markers=markers, samples=pd.DataFrame({"sample": ["a"]}), lrr=lrr)
    call = {"sample": "a", "chrom": "1", "start": 100_100, "end": 100_301, "copy_number": 0}
    (ax,) = plot.genome(data, "a", calls=pd.DataFrame([call]))
    assert max(len(line.get_xdata()) for line in ax.lines) <= 60_000
    assert list(labelled(ax, "called loss")[1]) == [-2] * 3
    assert ax.yaxis.get_major_formatter()(-2.0, 0).startswith("≤")


def test_the_cohort_at_a_locus(study, top):
    span = study.data.marker_span(top["chrom"], top["start"], top["end"])
    lrr, case = study.data.values("lrr")[:, span], study.data.values("case")
    tiled = by_tile_only(study.data)
    image = plot.heatmap(tiled, top, by="case", flank=0).images[0].get_array()
    np.testing.assert_allclose(image, lrr[np.lexsort((lrr.mean(1), case))], atol=1e-6)
    one = study.data.values("dosage")[:, span].mean(1).round() == 1
    with process_pool():
        x, y = labelled(plot.clusters(tiled, top, by="case"), f"1 copy ({one.sum()})")
    np.testing.assert_array_equal(x.round(), case[one])
    np.testing.assert_allclose(y, lrr.mean(1)[one], atol=1e-6)
    assert sum(bar.get_height() for bar in plot.clusters(tiled, top).patches) == 90


def test_missing_signal_is_not_drawn_as_zero(study, top):
    lrr = np.full(study.data.shape, np.nan)
    blank = study.data.uncalibrated().assign(lrr=lrr)
    assert plot.heatmap(blank, top).images[0].get_array().mask.all()
    assert "No signal" in texts(plot.clusters(blank, top))
    assert "No signal" in texts(plot.call(blank, top))


def test_thinning_keeps_every_peak():
    rng, n = np.random.default_rng(0), 400_000
    p = rng.random(n)
    p[[5, 200_000]] = 1e-30, 0
    hits = pd.DataFrame({"chrom": np.repeat(["10", "2"], n // 2), "pos": np.arange(n), "p": p})
    for ax in (plot.manhattan(hits), plot.qq(hits)):
        y = np.sort(ax.lines[0].get_ydata())
        assert len(y) < n / 10
        assert y[-2:] == pytest.approx([30, 307.65], abs=0.01)
    assert [tick.get_text() for tick in plot.manhattan(hits).get_xticklabels()] == ["2", "10"]


def test_qq_of_uniform_p_values_is_the_diagonal():
    x, y = (
        plot.qq(pd.DataFrame({"p": np.r_[np.nan, (np.arange(50) + 0.5) / 50]})).lines[0].get_data()
    )
    np.testing.assert_allclose(x, y)


def test_one_of_several_phenotypes(study):
    hits = study.associate(["age", "case"]).associations
    with pytest.raises(InputError, match="choose one with phenotype="):
        plot.qq(hits)
    ax = plot.manhattan(hits, phenotype="case")
    assert labelled(ax, "loss")[1].max() == pytest.approx(-np.log10(study.associations["p"].min()))
    threshold = study.associations.attrs["threshold"]
    assert labelled(ax, "p =")[1][0] == pytest.approx(-np.log10(threshold))


def test_chromosomes_do_not_overlap(study):
    x = GenomeAxis.of_data(study.data).of_markers(study.data)
    assert (np.diff(x) >= 0).all()


def test_plots_of_samples_and_calls(study):
    qc, calls = study.qc, study.calls
    assert list(labelled(plot.quality(qc), "failed (1)")[0]) == [qc["noise"].iloc[0]]
    medians = plot.batches(qc, "lrr_sd").collections[0].get_segments()
    expected = qc.groupby("batch", sort=False)["lrr_sd"].median()
    assert [line[0, 1] for line in medians] == list(expected)
    assert labelled(plot.sex(qc), "male")[0].max() < labelled(plot.sex(qc), "female")[0].min()
    x, density = labelled(plot.x_copies(study.data), "male")
    assert np.average(x, weights=density) == pytest.approx(1, abs=0.15)
    lost = calls[calls["kind"] == "loss"]
    assert plot.sizes(calls).patches[0].get_data().values.sum() == len(lost)
    deepest = max(
        ((lost["chrom"] == c.chrom) & (lost["start"] < c.end) & (lost["end"] >= c.end)).sum()
        for c in lost.itertuples()
    )
    lines = plot.frequency(study.data, calls).collections[1].get_segments()
    assert min(line[1, 1] for line in lines) == -deepest
    assert "No calls" in texts(plot.sizes(calls.head(0)))


def test_hybridization_diagnostics():
    rng = np.random.default_rng(0)
    model = hybridization.HybridizationModel(rng.normal(0, 0.4, (4, 4)), rng.random(24), amount=1e4)
    sequences = ["".join(bases) for bases in rng.choice(list("ACGT"), (300, 25))]
    exact = np.r_[np.nan, 0, model.predict(sequences)[2:]]
    assert plot.probe_fit(model, sequences, exact).get_title("left") == "298 probes, r = 1.000"
    ax = plot.langmuir(model, sequences, exact)
    np.testing.assert_allclose(labelled(ax, "model"), labelled(ax, "observed"), rtol=1e-5)
    np.testing.assert_array_equal(plot.position_weights(model).lines[0].get_ydata(), model.weights)
    np.testing.assert_array_equal(plot.stacking(model).images[0].get_array(), model.stacking)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda s: plot.call(s.data, s.calls), "Expected one row"),
        (lambda s: plot.call(s.data, 0), "Expected a row with"),
        (lambda s: plot.genome(s.data, "nobody"), "No sample is called"),
        (lambda s: plot.heatmap(s.data, "1:1-2"), "No marker lies"),
        (lambda s: plot.heatmap(s.data, "1", flank=-1), "flank"),
        (lambda s: plot.clusters(s.data, "1", by="plate"), "no 'plate'"),
        (lambda s: plot.quality(s.qc, "sex"), "does not hold numbers"),
        (lambda s: plot.call(s.data, s.calls.iloc[0], axes=plt.gca()), "Expected 3 x 1"),
        (lambda s: plot.manhattan(s.associations, phenotype="age"), "not 'age'"),
        (lambda s: plot.manhattan(None), "phenotype="),
        (lambda s: canvas.save(plt.gca(), "picture.doc"), "must end in"),
    ],
)
def test_refusals(study, draw, message):
    with pytest.raises(InputError, match=message):
        draw(study)


def test_carriers_are_stacked_by_group_over_the_genes(study, top, markup):
    calls, case = study.calls[study.calls["passed"]], study.data.samples["case"]
    here = calls[
        (calls["chrom"] == top["chrom"])
        & (calls["start"] < top["end"])
        & (calls["end"] > top["start"])
    ]
    genes = pd.DataFrame({"name": [markup, *"ABCDEF"]}).assign(**top[["chrom", "start", "end"]])
    stacks, lanes = drawn = plot.carriers(study.data, study.calls, top, by=case[::-1], genes=genes)
    counts = case[here["sample"].unique()].value_counts()
    sizes = case[study.qc["passed"]].value_counts()
    labels = [tick.get_text() for tick in stacks.get_yticklabels()]
    assert labels == [f"{k}\n{counts[k]} of {sizes[k]}" for k in (0, 1)]
    bars = np.array([path.vertices[:4] for path in stacks.collections[0].get_paths()])
    border = stacks.collections[-1].get_segments()[0][0, 1]
    lost = here[here["kind"] == "loss"]
    below = bars[bars[:, 0, 1] > border, 1, 0] * 1e6
    np.testing.assert_allclose(sorted(below), sorted(lost["end"][case[lost["sample"]].values == 1]))
    assert lanes.get_ylabel() == "5 of\n7 genes"
    assert markup in texts(drawn)
    assert "No calls" in texts(plot.carriers(study.data, calls.head(0), top))


def test_groups_and_components_are_matched_by_name(study):
    samples = study.data.samples
    components = pd.DataFrame({"pc1": samples["age"], "pc2": samples["case"]})[::-1]
    ax = plot.ancestry(
        study.data, by=samples["case"].sample(frac=1, random_state=0), components=components
    )
    x, y = labelled(ax, "1 (")
    assert set(y) == {1}
    assert list(x) == list(samples.query("case == 1 and passed")["age"])


def test_a_genome_marks_the_samples_own_mosaics(trio):
    event = trio.mosaics.iloc[0]
    *_, baf = plot.genome(trio.data, "child", mosaics=trio.mosaics)
    (bar,) = [bars for bars in baf.collections if bars.get_label() == "mosaic"]
    assert np.ptp(bar.get_paths()[0].vertices[:, 0]) * 1e6 == pytest.approx(
        event["end"] - event["start"]
    )
    assert plot.genome(trio.data, "dad", mosaics=trio.mosaics)[1].get_legend() is None


@pytest.mark.parametrize(("phenotype", "scale"), [("case", np.exp), ("age", np.asarray)])
def test_a_forest_shows_each_cohort_and_the_pooled_effect(study, markup, phenotype, scale):
    halves = {markup: slice(0, 45), "second": slice(45, 90)}
    tables = {
        name: assoc.scan(study.data.isel(samples=rows), phenotype) for name, rows in halves.items()
    }
    pooled = assoc.meta(tables | {"elsewhere": tables["second"].query("chrom == 'X'")})
    row = pooled.loc[pooled["p"].idxmin()]
    ax = plot.forest(pooled)
    squares = ax.collections[1].get_offsets()[:2, 0]
    np.testing.assert_allclose(squares, scale([row[f"beta_{name}"] for name in halves]), rtol=1e-5)
    ends = ax.patches[0].get_xy()[:3, 0]
    np.testing.assert_allclose(
        ends, scale(row[["ci_low", "beta", "ci_high"]].astype(float)), rtol=1e-5
    )
    assert {markup, "not tested"} <= set(texts(ax))
    place = f"chr{row['chrom']}:{row['pos']}-{row['pos']}"
    for other in (plot.forest(row), plot.forest(pooled, region=place, term=row["term"])):
        assert other.get_title("left") == ax.get_title("left")
    with pytest.raises(InputError, match="needs the table of a meta-analysis"):
        plot.forest(tables["second"])
