import re
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest
from browser import visit
from support import rebuilt

import cnvlib
from cnvlib import InputError, segments


@pytest.fixture
def text_of(no_pictures, tmp_path):
    def write(study, **options):
        study.report(tmp_path / "page.html", **options)
        return unescape((tmp_path / "page.html").read_text())

    return write


def test_the_childs_page_in_a_browser(trio, cohort_files, browser, markup, tmp_path):
    own = segments.annotate(trio.calls[trio.calls["sample"] == "child"], build="hg19")
    largest = own.loc[own["n_markers"].idxmax()]
    genes = pd.DataFrame([largest[["chrom", "start", "end"]].to_dict() | {"name": markup}])
    outside = genes.drop(columns="name").assign(kind="loss", frequency=0.0003)
    trio.report(path := tmp_path / "child.html", sample="child", genes=genes, frequencies=outside)

    page, requests, errors = visit(browser, path)
    assert (requests, errors) == ([], [])
    assert page.evaluate("document.querySelectorAll('script, b, #x').length") == 0
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == len(own) + 2  # with the genome and the mosaic
    assert min(widths) > 500
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
    text = page.inner_text("body")
    assert all(iscn in text for iscn in own["iscn"])
    assert "For research use only" in text
    assert re.search(r"A loss in (3[5-9]|4[0-5])% of cells", text)
    first = page.inner_text(".facts")
    for fact in (largest["iscn"], "16p11.2 deletion", "de novo", markup, "0.03% in the population"):
        assert fact in first


@pytest.mark.filterwarnings("ignore::cnvlib.normalize.FewArraysWarning")
def test_nobody_else_is_named(text_of):
    data, pedigree, _ = cnvlib.simulate.trios(
        cnvlib.simulate.cohort(12, 2500, rng=1).data, sizes=[20], rng=1
    )
    names = {name: f"person-{name}" for name in data.samples.index}
    data, pedigree = (
        rebuilt(data, samples=data.samples.rename(index=names)),
        pedigree.replace(names),
    )
    study = cnvlib.analyze(data, method="cnvhac", pool=list(names.values())[:8], n_threads=1)
    child, father, mother = pedigree.iloc[1]
    text = text_of(study, sample=child, pedigree=pedigree.iloc[::-1])
    assert set(re.findall(r"person-\w+", text)) == {child, father, mother}
    assert "from the" in text
    alone = text_of(study, sample=father, pedigree=pedigree)
    assert set(re.findall(r"person-\w+", alone)) == {father}
    assert "No parent is known" in alone


def test_one_parent_and_a_wrong_one(trio, text_of):
    duo = pd.DataFrame([{"sample": "child", "father": None, "mother": "mum"}])
    text = text_of(trio, sample="child", pedigree=duo)
    assert "not from the mother" in text
    assert "de novo (" not in text
    assert "dad" not in text
    with pytest.warns(cnvlib.family.PedigreeWarning):
        text = text_of(trio, sample="child", pedigree=duo.assign(father="mum", mother="dad"))
    assert "The data contradicts the pedigree: the father is female" in text


@pytest.mark.filterwarnings("ignore::cnvlib.family.PedigreeWarning")  # it is half of this genome
def test_a_disomy_and_its_homozygosity(trio, two_chips, text_of):
    data = trio.data.uncalibrated()
    child, mother = data.sample_indices(["child", "mum"])
    baf, span = data.values("baf").copy(), data.chromosomes["1"]
    either = np.random.default_rng(0).integers(2, size=span.stop - span.start)
    baf[child, span] = np.where(np.abs(baf[mother, span] - 0.5) < 0.25, either, baf[mother, span])
    samples = data.samples[["father", "mother"]]
    changed = rebuilt(data, samples=samples, markers=data.markers[["chrom", "pos", "pfb"]], baf=baf)
    text = text_of(cnvlib.analyze(changed, reference=two_chips.reference), sample="child")
    assert "Isodisomy from the mother at chr1:" in text
    assert "Runs of homozygosity cover" in text


def test_a_failed_sample_without_calls_or_baf(study, markup, text_of):
    bare = replace(study, data=study.data.drop("baf", "baf_input"), calls=study.calls.head(0))
    text = text_of(bare, sample=markup)
    assert "This person failed quality control (noisy)" in text
    assert "No CNV was called" in text
    assert text.count("Not looked for") == 3
    assert "No syndrome was looked for" in text


def test_a_person_on_the_sparser_chip(two_chips, text_of):
    carrier = segments.syndromes(two_chips.calls)["sample"].iloc[-1]
    assert two_chips.qc.loc[carrier, "chip"] == "omni"
    assert "5 of 100 in this study" in text_of(two_chips, sample=carrier)


def test_a_pedigree_needs_a_sample(trio, tmp_path):
    with pytest.raises(InputError, match="needs sample="):
        trio.report(tmp_path / "page.html", pedigree=trio.data.samples)


def test_a_reference_lends_its_frequencies(trio, text_of):
    call = trio.calls.query("sample == 'child' and kind == 'gain'").head(1)
    shares = {"cn0": 0, "cn1": 0.3, "cn2": 0.58, "cn3": 0.1, "cn4": 0.02}
    loci = call[["chrom", "start", "end", "ploidy"]].assign(probability=0.99, **shares)
    text = text_of(trio, sample="child", loci=loci)
    assert text.count("12% in the reference's cohort") == 1
    assert "not recurrent in the reference's cohort" in text


def test_parents_are_found_by_the_sheets_own_ids(trio, text_of):
    ids = pd.Series({"child": "3", "dad": "1", "mum": "2"})
    data = trio.data.assign(
        sheet_sample=ids, father=pd.Series({"child": 1.0}), mother=pd.Series({"child": 2.0})
    )
    text = text_of(replace(trio, data=data), sample="child", calls=trio.calls.head(0))
    assert "agree with the pedigree's father and mother" in text


def test_noisy_baf_is_not_reported_as_free_of_mosaics(trio, text_of):
    noise = np.random.default_rng(0).normal(0, 0.16, trio.data.shape)
    data = trio.data.assign(baf=(trio.data.values("baf") + noise).clip(0, 1))
    text = text_of(replace(trio, data=data), sample="dad", calls=trio.calls.head(0))
    assert "too noisy" in text
    assert "No mosaic event" not in text
