"""Every public function, on a small and a large input.

Small is 30 samples by 10,000 markers; large is 150 by 60,000, which is 30 times the cells. Both
are simulated, with trios, and functions of probes get a fifth of the samples. Each function is
timed once, on one thread, after a first use on the small input; one that computes on access is
read whole, and a plot is saved. The figure is the large time, and the small one stands beside the
name. The benchmark fails if a public function is missing from it.

Three functions do what a library can do alone, or go back to signal that calling has been through.
Each is set against that bare work on the large input, best of three: ``pyarrow.csv.write_csv`` of
the same files, parsing the FASTA file and doing nothing with it, and ``hmm.call``.
"""

import inspect
import struct
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import needletail
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv as arrow_csv

import cnvlib
from benchmarks.beadchips import BeadChip
from benchmarks.harness import Figure, Options, in_new_process, seconds
from cnvlib import (
    ArrayData,
    assoc,
    blocks,
    calibrate,
    family,
    genome,
    hmm,
    hybridization,
    io,
    normalize,
    plot,
    qc,
    segments,
    simulate,
)

MODULES = ("assoc", "calibrate", "evaluate", "family", "hmm", "hybridization", "io", "mosaic")
MODULES += ("alleles", "haplotypes", "normalize", "plot", "qc", "report", "segments", "simulate")
Calls = dict[str, tuple[Any, ...]]  # a function's arguments; a last dict holds the keywords


def run(options: Options) -> Iterator[Figure]:
    sizes = [(30, 10_000), (options.size(150, 30), options.size(60_000, 10_000))]
    (small, large, ratios), peak = in_new_process(_timed, options.scratch, sizes)
    if untimed := _public() - set(large):
        raise RuntimeError(f"Not timed: {sorted(untimed)}")
    for name in sorted(large):
        yield Figure(f"{name} (small: {1000 * small[name]:,.0f} ms)", 1000 * large[name], "ms")
    yield Figure("Peak memory over all of them", peak, "GB")
    for name, ratio in ratios.items():
        yield Figure(f"{name}: speed against the bare work", ratio, "times", at_least=0.5)


def _public() -> set[str]:
    found = set()
    for name in MODULES:
        module = import_module(f"cnvlib.{name}")
        own = [
            n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        ]
        names = getattr(module, "__all__", [n for n in own if n[0] != "_"])
        found |= {f"{name}.{n}" for n in names if inspect.isfunction(getattr(module, n))}
    return found


def _timed(scratch: Path, sizes: list[tuple[int, int]]) -> list[dict[str, float]]:
    rounds = []
    with blocks.using(n_threads=1), warnings.catch_warnings(action="ignore"):
        for number, size in enumerate([sizes[0], *sizes]):
            (folder := scratch / str(number)).mkdir()
            calls = _signal_calls(folder, *size) | _probe_calls(folder, *size)
            calls |= _bead_calls(folder, size[1])
            rounds.append(
                {name: seconds(_work(name, call, folder), 1) for name, call in calls.items()}
            )
        return [*rounds[1:], _against_bare(calls, folder)]


def _against_bare(calls: Calls, folder: Path) -> dict[str, float]:
    data, fasta = calls["io.write_signal"][0], calls["io.with_gc"][1]
    bare = {
        "io.write_signal": partial(_write_csvs, data, folder / "signal"),
        "io.with_gc": lambda: [len(r.seq) for r in needletail.parse_fastx_file(str(fasta))],
        "segments.genotype": _work("hmm.call", calls["hmm.call"], folder),
    }
    return {name: seconds(bare[name]) / seconds(_work(name, calls[name], folder)) for name in bare}


def _write_csvs(data: ArrayData, folder: Path) -> None:
    sites = {name: pa.array(data.values(name)) for name in ("marker", "chrom", "pos")}
    style = arrow_csv.WriteOptions(delimiter="\t", quoting_style="none")
    for sample, lrr, baf in zip(*map(data.values, ("sample", "lrr", "baf")), strict=True):
        table = pa.table(sites | {"lrr": lrr, "baf": baf})
        arrow_csv.write_csv(table, folder / f"{sample}.txt", style)


def _work(name: str, call: tuple[Any, ...], folder: Path) -> Callable[[], None]:
    function = cnvlib
    for part in name.split("."):
        function = getattr(function, part)
    arguments, keywords = (call[:-1], call[-1]) if isinstance(call[-1], dict) else (call, {})

    def work() -> None:
        result = function(*arguments, **keywords)
        if isinstance(result, ArrayData):
            result.values(
                next(
                    v
                    for v in ("p_loss", "raw_cn", "lrr", "allele_a", "intensity", "pos")
                    if v in result
                )
            )
        elif name.startswith("plot.") and result is not None:
            plot.save(result, folder / "plot.png")

    return work


def _signal_calls(folder: Path, n_samples: int, n_markers: int) -> Calls:
    plain, truth = simulate.cohort(n_samples, n_markers, rng=7)
    kin = simulate.trios(plain, rng=7)
    study, related = cnvlib.analyze(plain, phenotype="case"), cnvlib.analyze(kin.data)
    data, calls, hits, measured = study.data, study.calls, study.associations, qc.measure(plain)
    model, regions = study.reference, segments.regions(calls, data)
    genes = regions[["chrom", "start", "end"]].assign(
        name=regions.index.astype(str), feature="gene"
    )
    trio = related.data, related.calls, kin.pedigree
    inherited, transmitted = family.inheritance(*trio), family.transmissions(*trio)
    pairs = kin.pedigree.rename(columns={"father": "sample_a", "mother": "sample_b"})
    mosaic = calls.head(1).assign(start=0, end=10**7, fraction=0.2)
    halves = {str(k): plain.isel(samples=slice(k, None, 2), markers=slice(k, None)) for k in (0, 1)}
    chips = {name: cnvlib.analyze(half) for name, half in halves.items()}
    others = _file_calls(folder, study, kin.pedigree) | _table_calls(folder, study)
    others |= _plot_calls(folder, study, related.data, kin.pedigree)
    return others | {
        "analyze": (plain, {"phenotype": "case"}),
        "Study.save": (study, folder / "study"),
        "Study.load": (folder / "study",),
        "Study.concat": (chips, {}),
        "ArrayData.concat": ({name: own.data for name, own in chips.items()}, {"markers": "all"}),
        "alleles.with_pfb": (plain.drop("pfb"),),
        "assoc.meta": ([hits, hits],),
        "assoc.syndromes": (data, calls, "case", {"loci": genes.drop(columns="feature")}),
        "family.disomy": (related.data, kin.pedigree),
        **{f"haplotypes.{n}": (plain,) for n in ("are_informative", "phase", "predictability")},
        "assoc.burden": (data, calls, "case"),
        "assoc.fisher": (data, calls, "case"),
        "assoc.regions": (data, hits),
        "assoc.scan": (data, "case"),
        "assoc.sets": (data, genes, "case"),
        "calibrate.apply": (measured, model.calibration),
        "calibrate.scale_loci": (measured, calibrate.fit_loci(measured)),
        **dict.fromkeys(
            [
                "calibrate.fit",
                "calibrate.fit_loci",
                "calibrate.prior",
                "hmm.fit",
                "hmm.gwcnv_probabilities",
            ],
            (measured,),
        ),
        **dict.fromkeys(["hmm.call", "hmm.decode", "hmm.probabilities"], (measured, model)),
        "hmm.log_emissions": (data.isel(markers=slice(n_markers // 100)),),
        **{
            f"evaluate.{n}": (calls, truth)
            for n in ("matches", "matched", "precision_recall", "precision_recall_curve")
        },
        "evaluate.duplicate_concordance": (calls, pairs),
        "evaluate.mendelian_consistency": (related.calls, kin.pedigree),
        "evaluate.intersection_over_union": ([calls, truth],),
        "family.check": (related.data, kin.pedigree),
        "family.duplicates": (data,),
        "family.inheritance": trio,
        "family.transmissions": trio,
        "family.rates": (inherited, transmitted),
        "family.transmission_test": (transmitted,),
        **{
            f"mosaic.{n}": (data,)
            for n in ("aneuploidy", "detect", "homozygosity", "homozygous_runs", "loss_of_y")
        },
        "mosaic.resolve": (data, calls),
        **{
            f"qc.{n}": (measured,) for n in ("ancestry", "genotypes", "judge", "kinship", "measure")
        },
        "qc.table": (data, calls),
        "report.write": (
            folder / "report.html",
            {"data": data, "qc": study.qc, "calls": calls, "associations": hits},
        ),
        "segments.annotate": (calls, {"genes": genes, "build": "hg19"}),
        "segments.breakpoints": (data, calls),
        "segments.copy_numbers": (calls, regions, data),
        "segments.filter": (calls, {"exclude": segments.masks("hg19")}),
        "segments.genotype": (data, regions),
        **{f"segments.{n}": ("hg19",) for n in ("cytobands", "masks", "syndrome_loci")},
        "segments.syndromes": (calls, "hg19"),
        "segments.merge": (calls,),
        "segments.regions": (calls, data),
        "simulate.cohort": (n_samples, n_markers),
        "simulate.plant": (plain, truth),
        "simulate.plant_mosaics": (plain, mosaic),
        "simulate.trios": (plain,),
    }


def _plot_calls(
    folder: Path, study: cnvlib.Study, related: ArrayData, pedigree: pd.DataFrame
) -> Calls:
    data, calls, hits, call = study.data, study.calls, study.associations, study.calls.iloc[0]
    return {
        **{f"plot.{n}": (study.qc,) for n in ("batches", "quality", "sex")},
        **{f"plot.{n}": (data, call) for n in ("call", "clusters", "heatmap")},
        **{f"plot.{n}": (hits,) for n in ("manhattan", "qq")},
        "plot.family": (
            related,
            list(pedigree.iloc[0][["father", "mother", "sample"]]),
            call,
        ),
        "plot.ancestry": (data,),
        "plot.carriers": (data, calls, call, {"by": "case"}),
        "plot.forest": (assoc.meta([hits, hits]),),
        "plot.frequency": (data, calls),
        "plot.genome": (data, call["sample"]),
        "plot.signal": (data, call["sample"], call),
        "plot.sizes": (calls,),
        "plot.save": (plot.sizes(calls), folder / "saved.png"),
        "plot.x_copies": (data,),
    }


def _file_calls(folder: Path, study: cnvlib.Study, pedigree: pd.DataFrame) -> Calls:
    """Return the writers, and then the readers of what they write."""
    data, calls = study.data, study.calls
    pedigree.to_csv(folder / "pedigree.csv", index=False)
    data.samples[["sex", "age", "case"]].to_csv(folder / "sheet.csv")
    calls[["chrom", "start", "end", "sample"]].to_csv(
        folder / "genes.bed", sep="\t", header=False, index=False
    )
    ends = {chrom: data.values("pos")[span.stop - 1] for chrom, span in data.chromosomes.items()}
    (folder / "genome.fa").write_text(
        "".join(f">{c}\n" + ("ACGGT" * 12 + "\n") * (end // 60 + 1) for c, end in ends.items())
    )
    return {
        "io.write_bed": (calls, folder / "calls.bed"),
        "io.write_dosages": (data, folder / "dosage"),
        "io.write_gc_model": (data, folder / "chip.gcmodel"),
        "io.write_hmm": (hmm.PennCNVModel(), folder / "model.hmm"),
        "io.write_pfb": (data, folder / "chip.pfb"),
        "io.write_plink_cnv": (calls, folder / "plink", {"data": data}),
        "io.write_rawcnv": (calls, folder / "calls.rawcnv"),
        "io.write_signal": (data, folder / "signal", {"overwrite": True}),
        "io.write_table": (study.associations, folder / "hits.tsv"),
        "io.write_vcf": (calls, folder / "calls.vcf"),
        "io.write_zarr": (
            data.uncalibrated().drop(*hmm.posterior.VARIABLES).with_model(None),
            folder / "store",
        ),
        "io.open_zarr": (folder / "store",),
        "io.read_calls": (folder / "calls.rawcnv",),
        "io.read_genes": (folder / "genes.bed",),
        "io.read_hmm": (folder / "model.hmm",),
        "io.read_markers": (folder / "chip.pfb",),
        "io.read_pedigree": (folder / "pedigree.csv",),
        "io.read_regions": (folder / "genes.bed",),
        "io.read_samples": (folder / "sheet.csv",),
        "io.read_signal": (folder / "signal", {"markers": folder / "chip.pfb"}),
        "io.with_gc": (data.drop(*hmm.posterior.VARIABLES, "raw_cn", "lrr"), folder / "genome.fa"),
    }


def _table_calls(folder: Path, study: cnvlib.Study) -> Calls:
    hits, places = study.associations, study.calls[["chrom", "start", "end"]]
    places.assign(frequency=0.01).to_csv(folder / "frequencies.csv", index=False)
    bands = segments.cytobands("hg19")[["chrom", "start", "end", "name"]].assign(stain="gneg")
    bands.to_csv(folder / "cytoBand.txt", sep="\t", header=False, index=False)
    (folder / "same.chain").write_text(
        "".join(
            f"chain 9{f' chr{chrom} {size} + 0 {size}' * 2} 1\n{size}\n\n"
            for chrom, size in genome.CHROMOSOME_LENGTHS["hg19"].items()
        )
    )
    return {
        "io.liftover": (study.data.uncalibrated(), folder / "same.chain"),
        "io.read_bands": (folder / "cytoBand.txt",),
        "io.read_frequencies": (folder / "frequencies.csv",),
        "io.read_table": (folder / "hits.tsv",),
        "io.write_gwas_ssf": (hits, folder / "ssf.tsv", {"term": "loss"}),
        "io.write_metal": (hits, folder / "metal.tsv", {"term": "loss"}),
    }


def _bead_calls(folder: Path, n_markers: int) -> Calls:
    chip = BeadChip({(0, 0): n_markers})
    chip.write(folder, 1)
    raw, _, transforms = chip.scan(0)
    (folder / "one.gtc").write_bytes(chip.gtc(raw, transforms))
    channels = *raw, chip.norm_ids
    return {
        "io.read_clusters": (folder / "chip.egt",),
        "io.read_gtc": (folder / "one.gtc",),
        "io.read_idat": (next(folder.rglob("*.idat")),),
        "io.read_manifest": (folder / "chip.bpm",),
        "normalize.fit_channels": channels,
        "normalize.channels": (*channels, normalize.fit_channels(*channels)),
    }


def _probe_calls(folder: Path, n_samples: int, n_markers: int) -> Calls:
    scans = simulate.scans(folder / "scans", n_samples // 5, n_markers, rng=7)
    design = io.read_design(scans.probe_tabs, markers=scans.annotations)
    data = io.read_cel(scans.cels, design=design)
    model = hybridization.fit(data)
    alleles = hybridization.concentrations(data, model)
    probes = data.values("sequence"), np.asarray(data["intensity"][0])
    fitted = hybridization.fit_probes(*probes)
    return {
        "simulate.scans": (folder / "again", n_samples // 5, n_markers),
        "simulate.write_cel": (
            folder / "one.CEL",
            io.read_cel_grid(scans.cels[0]),
            {"chip_type": "C"},
        ),
        "io.read_design": (scans.probe_tabs, {"markers": scans.annotations}),
        "io.read_probe_tab": (scans.probe_tabs[0],),
        "io.read_cel": (scans.cels, {"design": design}),
        "io.read_cel_grid": (scans.cels[0],),
        "io.read_cdf": (_cdf(folder / "chip.CDF", n_markers),),
        "hybridization.fit": (data,),
        "hybridization.fit_probes": probes,
        "hybridization.concentrations": (data, model),
        **{f"normalize.{n}": (alleles,) for n in ("arrays", "fit", "scale_arrays")},
        **{f"plot.{n}": (fitted, *probes) for n in ("langmuir", "probe_fit")},
        **{f"plot.{n}": (model,) for n in ("position_weights", "stacking")},
    }


def _cdf(path: Path, n_sets: int) -> Path:
    """Write a binary CDF in which each probeset has two blocks of 12 cells, as on Mapping 250K."""
    side = int(np.sqrt(24 * n_sets)) + 1
    head = struct.pack("<iiHHIIi", 67, 1, side, side, n_sets, 0, 0)
    names = np.char.add("SNP_A-", np.arange(n_sets).astype(str)).astype("S64").tobytes()
    cells = (struct.pack("<iHHicc", k // 2, k, 0, 0, b"ACGT"[k % 4 :][:1], b"T") for k in range(12))
    unit = struct.pack("<7xI9x", 2) + 2 * (struct.pack("<4xI74x", 12) + b"".join(cells))
    offsets = len(head) + len(names) + 4 * n_sets + len(unit) * np.arange(n_sets)
    path.write_bytes(head + names + offsets.astype("<u4").tobytes() + unit * n_sets)
    return path
