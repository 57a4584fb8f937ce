"""EGT files: where the vendor expects each genotype of each locus."""

import pandas as pd

from cnvlib._core.fitted import FilePath
from cnvlib.io.illumina.fields import STRING, FieldCursor

GENOTYPES = ("aa", "ab", "bb")

_MAGIC = (3).to_bytes(4, "little")  # the file's version
_BLOCK_VERSIONS = (5, 7, 8, 9)
_CLUSTER = [("n", "<i4", 3), *((name, "<f4", 3) for name in ("r_sd", "r", "theta_sd", "theta"))]
_THRESHOLDS = [("thresholds", "<f4", 15)]  # from block version 7
_SCORES = [("separation", "<f4"), ("score", "<f4"), ("original_score", "<f4"), ("edited", "u1")]


def read_clusters(path: FilePath) -> pd.DataFrame:
    """Read Illumina's cluster file.

    Parameters
    ----------
    path
        An EGT file, which may be compressed.

    Returns
    -------
    pandas.DataFrame
        A row for each locus: `name`, the GenTrain `score`, and for each cluster its number of
        samples and its mean theta and R, as `n_aa`, `theta_aa`, `r_aa` and likewise for `ab` and
        `bb`. `attrs["manifest"]` names the manifest.
    """
    cursor = FieldCursor.after(_MAGIC, path, "a cluster file (EGT)")
    for _ in range(5):
        cursor.text("the programs' versions and the date")
    cursor.skip(1, "the header")
    manifest = cursor.text("the manifest's name")
    version = cursor.version("i", _BLOCK_VERSIONS, "the EGT's clusters")
    cursor.text("the assay's name")
    count = cursor.loci()
    clusters = cursor.array(_CLUSTER + _THRESHOLDS * (version >= 7), count, "clusters")
    scores = cursor.array(_SCORES, count, "scores")
    cursor.records(count, {"genotypes": STRING}, [], "genotypes")
    columns = {"name": cursor.strings(count, "names").to_pandas(), "score": scores["score"]}
    cursor.array("<i4", count, "addresses")
    cursor.array("<i4", 3 * count, "the clusters' counts")
    cursor.array("<f4", count * (version == 9), "the last block")
    for quantity in ("n", "theta", "r"):
        for genotype, values in zip(GENOTYPES, clusters[quantity].T, strict=True):
            columns[f"{quantity}_{genotype}"] = values
    frame = pd.DataFrame(columns)
    frame.attrs["manifest"] = manifest
    return frame
