"""Accuracy from Illumina's raw files.

The real GTC has 2,000 loci of one sample. The other files were rebuilt from the real X and Y of 77
HapMap scans at 3,300 markers, as two products of 48 and 29 arrays; their addresses, bins and
transforms are invented, and gtc2vcf made their GTCs of version 5. LRR and BAF are compared where
R is over 0.2.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import cnvlib
from benchmarks.harness import Figure, Options
from benchmarks.real import read_cohort
from cnvlib import ArrayData, io, normalize


def run(options: Options) -> Iterator[Figure]:
    if options.shared:
        for part in (real_transform, agreement, own_clusters, calls):
            yield from part(options.shared)


def rebuilt(shared: Path, size: int, files: str, clusters: bool = True) -> ArrayData:
    """Read one kind of file of a rebuilt cohort."""
    folder = shared / "data" / "illumina" / f"rebuilt{size}"
    return io.read_signal(
        folder / files,
        markers=folder / f"Rebuilt{size}.bpm",
        clusters=folder / f"Rebuilt{size}.egt" if clusters else None,
        samples=folder / "sheet.csv",
    )


def real_transform(shared: Path) -> Iterator[Figure]:
    folder = shared / "data" / "illumina" / "core2000"
    gtc = io.read_gtc(folder / "201142750001_R01C01.gtc")
    ids = io.read_manifest(folder / "small_manifest.bpm")["norm_id"]
    error = np.abs(normalize.fit_channels(gtc.x, gtc.y, ids).to_numpy() / gtc.transforms - 1).max()
    yield Figure("Real GTC: relative error of the vendor's transform", error, at_most=1e-5)


def agreement(shared: Path) -> Iterator[Figure]:
    vendor = read_cohort(shared, "hapmap77")
    for size in (48, 29):
        peer = rebuilt(shared, size, "gtc_v5", clusters=False)
        for files, other, whose, limits in (
            ("gtc_v3", vendor, "GTC against the vendor", (0.01, 0.02)),
            ("idat", peer, "IDAT against gtc2vcf", (1e-3, 1e-3)),
        ):
            ours = rebuilt(shared, size, files)
            bright = ours.values("allele_a") + ours.values("allele_b") > 0.2
            labels = {side: ours.values(side) for side in ("sample", "marker")}
            for name, limit in zip(("lrr", "baf"), limits, strict=True):
                gap = np.nanmax(np.abs(ours.values(name) - other[name].sel(labels).values)[bright])
                yield Figure(f"{size} arrays, {whose}: largest gap in {name}", gap, at_most=limit)
        differing = (np.isnan(ours.values("lrr")) != ~np.isfinite(peer["lrr"].sel(labels))).sum()
        yield Figure(f"{size} arrays, {whose}: missing in only one", int(differing), at_most=0)


def own_clusters(shared: Path) -> Iterator[Figure]:
    scans = rebuilt(shared, 48, "idat", clusters=False)
    data = normalize.arrays(scans).isel(markers=scans.autosomal)
    baf = data.values("baf")[:, data.values("polymorphic")]
    lrr_sd = np.median(np.nanstd(data.values("lrr"), axis=1))
    baf_sd = np.median(np.nanstd(np.where(np.abs(baf - 0.5) < 0.25, baf, np.nan), axis=1))
    yield Figure("48 arrays, no EGT: median SD of autosomal LRR", lrr_sd, at_most=0.175)
    yield Figure("48 arrays, no EGT: median SD of heterozygous BAF", baf_sd, at_most=0.037)


def calls(shared: Path) -> Iterator[Figure]:
    truth = pd.read_csv(shared / "data" / "cohorts" / "hapmap77" / "truth.tsv", sep="\t")
    locus = f"chrom == '22' and end > {truth['start'][0]} and start < {truth['end'][0]}"
    scans = rebuilt(shared, 48, "idat")
    truth = truth[truth["sample"].isin(scans.values("sample"))]
    sources = {
        "the vendor's LRR": read_cohort(shared, "hapmap77").sel(samples=scans.values("sample")),
        "IDAT and EGT": scans,
        "IDAT alone": rebuilt(shared, 48, "idat", clusters=False),
    }
    vendors = None
    for name, data in sources.items():
        study = cnvlib.analyze(data.drop("sex"))
        sexes = (study.qc["sex"] == data.samples["sex"]).sum()
        called = study.calls.query(locus).sort_values("n_markers").groupby("sample")["copy_number"]
        right = (truth["sample"].map(called.last()).fillna(2) == truth["cn"]).sum()
        yield Figure(f"From {name}: sexes right, of 48", sexes, at_least=48)
        yield Figure(f"From {name}: copy numbers right, of {len(truth)}", right, at_least=vendors)
        vendors = vendors or right
