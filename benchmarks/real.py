"""The real cohorts, which lie outside the repository."""

from pathlib import Path

import pandas as pd

from cnvlib import ArrayData, io, normalize, qc

NOISE_MARKERS = 4000  # of each chromosome, at most
MAX_LRR_SD = 0.3


def read_cohort(shared: Path, name: str, variables: tuple[str, ...] = ("lrr", "baf")) -> ArrayData:
    """Return one of the real cohorts, by way of pandas alone."""
    folder = shared / "data" / "cohorts" / name
    markers = pd.read_csv(folder / "markers.tsv.gz", sep="\t", dtype={"chrom": str})
    if "intensity_only" in markers:
        markers["polymorphic"] = markers.pop("intensity_only") == 0
    tables = {v: pd.read_csv(folder / f"{v}.tsv.gz", sep="\t", index_col=0) for v in variables}
    samples = pd.read_csv(folder / "samples.tsv", sep="\t")
    arrays = {v: table[samples["sample"]].to_numpy().T.copy() for v, table in tables.items()}
    return ArrayData.from_arrays(markers=markers, samples=samples, **arrays)


def read_summaries(shared: Path, name: str) -> ArrayData:
    """Return one of the real cohorts of allele summaries."""
    folder = shared / "data" / "cohorts" / name
    tables = {"markers": folder / "markers.tsv.gz", "samples": folder / "samples.tsv"}
    return io.read_signal(folder / "summary.txt.gz", build="hg18", **tables)


def read_trio(shared: Path) -> ArrayData:
    """Return PennCNV's example: father, mother and offspring."""
    folder = shared / "data" / "trio"
    files = [folder / f"{member}.txt.gz" for member in ("father", "mother", "offspring")]
    return io.read_signal(files, markers=folder / "example.pfb.gz")


def noise(shared: Path, name: str) -> ArrayData:
    """Return a real cohort's clean samples to plant CNVs in, with its own `pfb`."""
    snp6 = name.startswith("snp6")
    data = normalize.arrays(read_summaries(shared, name)) if snp6 else read_cohort(shared, name)
    markers = data.markers[["chrom", "pos", "polymorphic"]].rename_axis("name").reset_index()
    kept = (data.autosomal | (data.values("chrom") == "X")) & (
        markers.groupby("chrom").cumcount(ascending=False).to_numpy() < NOISE_MARKERS
    )
    quality = qc.table(qc.measure(data))
    usable = (
        (quality["lrr_sd"] < MAX_LRR_SD) & ~quality["mixed"] & ~quality["sex_mismatch"]
    ).to_numpy()
    lrr, baf = (data.values(signal)[usable][:, kept] for signal in ("lrr", "baf"))
    return ArrayData.from_arrays(
        markers=markers[kept].assign(pfb=pd.DataFrame(baf).mean().clip(0.01, 0.99).to_numpy()),
        samples=data.samples.reset_index().loc[usable, ["sample", "sex"]],
        lrr=lrr,
        baf=baf,
    )
