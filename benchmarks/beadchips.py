"""A simulated BeadChip, written as Illumina's files: BPM, CSV manifest, EGT, IDAT and GTC."""

import struct
from pathlib import Path

import numpy as np
import pandas as pd

CONTROLS = {  # address, red and green intensity
    "DNP (High)": (101, 25_000, 50),
    "DNP (Bgnd)": (102, 200, 50),
    "Biotin (High)": (103, 250, 9000),
    "Biotin (Bgnd)": (104, 200, 50),
}
CONTROL_LINES = "".join(
    f"{a:010}:{a:010}:{a:010},Staining,Red,{name}\n" for name, (a, *_) in CONTROLS.items()
)
DATE = "1/22/2020 3:04:05 PM"
_COMPLEMENT = str.maketrans("ACGT", "TGCA")


def text(*values: object) -> bytes:
    """Return strings, each after its length in base 128."""
    out = bytearray()
    for value in values:
        encoded = str(value).encode()
        length = len(encoded)
        while length >= 128:
            out.append(length & 127 | 128)
            length >>= 7
        out.append(length)
        out += encoded
    return bytes(out)


def ints(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def counted(values: object, dtype: str) -> bytes:
    return ints(len(values)) + np.asarray(values, dtype).tobytes()


def with_contents(header: bytes, fields: dict[int, bytes | int], entry: str) -> bytes:
    """Return a file of fields behind their table of contents; a number stands in the table."""
    offset, table, body = len(header) + 4 + struct.calcsize(entry) * len(fields), b"", []
    for code, field in fields.items():
        table += struct.pack(entry, code, field if isinstance(field, int) else offset)
        if not isinstance(field, int):
            body.append(field)
            offset += len(field)
    return header + ints(len(fields)) + table + b"".join(body)


class BeadChip:
    """A product whose `bins` give the number of loci for each pool and assay type."""

    def __init__(self, bins: dict[tuple[int, int], int], seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        pool, kind = rng.permutation(np.repeat(list(bins), list(bins.values()), axis=0)).T
        n = len(pool)
        a, b = 10_000_000 + rng.choice(80_000_000, (2, n), replace=False)
        self.loci = pd.DataFrame(
            {
                "name": [f"rs{k + 1}" for k in rng.permutation(n)],
                "chrom": rng.choice(["1", "2", "3"], n),
                "pos": 1_000_000 + 500 * rng.permutation(n),
                "pool": pool,
                "assay_type": kind,
                "address_a": a,
                "address_b": b * (kind > 0),
                "intensity_only": (np.arange(n) % 50 == 7).astype(int),
            }
        )
        self.norm_ids = (pool + 100 * kind) % 256
        self.pfb = rng.uniform(0.1, 0.9, n)
        self.thetas = rng.normal([[0.03], [0.5], [0.97]], [[0.008], [0.06], [0.008]], (3, n))
        self.totals = rng.lognormal(0, 0.2, n) * rng.lognormal([[0], [0.15], [0]], 0.08, (3, n))
        self.counts = np.array([[20], [50], [30]]) + np.zeros(n, int)
        self._flanks = rng.choice(np.frombuffer(b"ACGT", np.uint8), (n, 120)).view("S60")

    def sequences(self, k: int) -> tuple[str, str]:
        """Return a locus's probe and source sequence; every other probe is on the far strand."""
        left, right = (flank.decode() for flank in self._flanks[k])
        right = "GAC"[self.loci["assay_type"].iat[k]] + right[1:]
        if k % 2:
            flipped = (flank[::-1].translate(_COMPLEMENT) for flank in (right, left))
            return left[-49:] + "A", "[A/T]".join(flipped)
        return left[-49:] + "A", f"{left}[A/T]{right}"

    def bpm(self, record_version: int = 8) -> bytes:
        n, records = len(self.loci), []
        before, after = text("TOP", "[A/G]"), text("37", "dbSNP", "1", "TOP")
        for k, row in enumerate(self.loci.itertuples()):
            probe, source = self.sequences(k) if record_version == 4 else ("", "")
            records.append(
                ints(record_version)
                + text(f"{row.name}-138_T_F_2301234567", row.name, "", "", "")
                + ints(k + 1)
                + b"\0"
                + before
                + text(row.chrom, "diploid", "Homo sapiens", row.pos, "", "TOP")
                + ints(row.address_a, row.address_b)
                + text(probe, "")
                + after
                + text(source)
                + bytes([0, 3, row.intensity_only, row.assay_type]) * (record_version >= 6)
                + bytes(16) * (record_version >= 7)
                + b"\x01+" * (record_version >= 8)
            )
        head = b"BPM\x01" + ints(5) + text("chip.bpm", CONTROL_LINES) + counted(range(n), "<i4")
        lists = text(*self.loci["name"]) + self.loci["pool"].to_numpy("u1").tobytes()
        return head + lists + b"".join(reversed(records)) + ints(1) + text("Illumina, Inc.")

    def csv(self) -> bytes:
        loci = self.loci
        probes, sources = zip(*map(self.sequences, range(len(loci))), strict=True)
        columns = {
            "IlmnID": loci["name"] + "-138",
            "Name": loci["name"],
            "AddressA_ID": [f"{a:010}" for a in loci["address_a"]],
            "AlleleA_ProbeSeq": probes,
            "AddressB_ID": [f"{b:010}" if b else "" for b in loci["address_b"]],
            "GenomeBuild": 37,
            "Chr": loci["chrom"],
            "MapInfo": loci["pos"],
            "SourceSeq": sources,
            "BeadSetID": 2000 - loci["pool"],
            "Intensity_Only": loci["intensity_only"],
        }
        rows = pd.DataFrame(columns).to_csv(index=False)
        return f"Illumina, Inc.\n[Heading]\n[Assay]\n{rows}[Controls]\n{CONTROL_LINES}".encode()

    def egt(self, version: int = 9, rows: slice = slice(None, None, -1)) -> bytes:
        loci, counts = self.loci[rows], self.counts.T[rows].astype("<i4")
        n, spread = len(loci), np.full(counts.shape, 0.03)
        means = [3 * spread, self.totals.T[rows], spread, self.thetas.T[rows]]
        numbers = np.hstack([*means, np.zeros((n, 15 * (version >= 7)))]).astype("<f4")
        return b"".join(
            [
                ints(3) + text("6.3.0", "7.0.0", "7.0.0", "1.2.0", DATE) + b"\x01",
                text("chip.bpm") + ints(version) + text("chip.bpm") + ints(n),
                np.hstack([counts, numbers.view("<i4")]).tobytes(),
                struct.pack("<3fB", 1, 0.9, 0.9, 0) * n + text("aa") * n + text(*loci["name"]),
                loci["address_a"].to_numpy("<i4").tobytes() + counts.tobytes(),
                bytes(4 * n * (version == 9)),
            ]
        )

    def scan(self, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return one sample's raw x and y as rows, its copies of B, and its bins' transforms."""
        rng, n = np.random.default_rng([1, seed]), len(self.loci)
        copies = rng.binomial(2, self.pfb)
        theta = (self.thetas[copies, np.arange(n)] + rng.normal(0, 0.01, n)).clip(0, 1)
        total = self.totals[copies, np.arange(n)] * rng.lognormal(0, 0.08, n)
        share = 1 / (1 + np.tan(theta * np.pi / 2))
        ids, bins = np.unique(self.norm_ids, return_inverse=True)
        transforms = [150, 80, 7000, 3500, 0.03, 0.015] * rng.lognormal(0, 0.1, (len(ids), 6))
        transforms[ids >= 100, 3] = transforms[ids >= 100, 2]  # both alleles have one colour
        offset_x, offset_y, scale_x, scale_y, shear, angle = transforms[bins].T
        v = total * (1 - share) * scale_y
        point = (total * share * scale_x + shear * v + 1j * v) * np.exp(1j * angle)
        raw = np.array([point.real + offset_x, point.imag + offset_y])
        return raw.round().clip(1, 65_535).astype("<u2"), copies, transforms

    def idats(
        self, raw: np.ndarray, barcode: str, position: str, date: str = DATE
    ) -> dict[str, bytes]:
        """Return the files of both colours; a locus at (0, 0) has one bead."""
        kind, a, b = (self.loci[c].to_numpy() for c in ("assay_type", "address_a", "address_b"))
        (x, y), two, files = raw, kind > 0, {}
        addresses, *controls = np.array(list(CONTROLS.values())).T
        addresses = np.r_[addresses, a, b[two]]
        order, n = addresses.argsort(), len(addresses)
        beads = np.where(raw.any(0), 15, 1)
        beads = np.r_[np.full(len(CONTROLS), 15), beads, beads[two]]
        for own, (colour, single) in enumerate((("Red", x), ("Grn", y)), start=1):
            at_a = np.select([kind == 0, kind == own], [single, x], 100)
            means = np.r_[controls[own - 1], at_a, np.where(kind == own, y, 100)[two]]
            fields = {
                1000: ints(n),
                102: addresses[order].astype("<i4").tobytes(),
                103: bytes(2 * n),
                104: means[order].astype("<u2").tobytes(),
                107: beads[order].astype("u1").tobytes(),
                200: counted(addresses[order], "<i4"),
                400: ints(0),
                401: text(""),
                402: text(barcode),
                403: text("BeadChip 12x8"),
                404: text(position),
                **dict.fromkeys(range(405, 410), text("")),
                300: ints(1) + text(date, "Scan", "sherlockID=N1", "iScan", "3.4"),
            }
            files[colour] = with_contents(b"IDAT" + ints(3, 0), fields, "<Hq")
        return files

    def gtc(
        self, raw: np.ndarray, transforms: np.ndarray, version: int = 5, sample: str = ""
    ) -> bytes:
        """Return a GTC. From version 4 it holds an LRR of 1/4 and a BAF of 3/4 throughout."""
        n = raw.shape[1]
        terms = b"".join(struct.pack("<i12f", 1, *row, *[0] * 6) for row in transforms)
        fields = {1: n, 10: text(sample), 101: text("chip.bpm"), 200: text(DATE)}
        fields |= {400: ints(len(transforms)) + terms}
        fields |= {1000: counted(raw[0], "<u2"), 1001: counted(raw[1], "<u2"), 1011: bytes(16)}
        if version > 3:
            fields |= {1012: counted([0.75] * n, "<f4"), 1013: counted([0.25] * n, "<f4")}
        if version > 4:
            fields[1016] = text("200000000001")
        return with_contents(b"gtc" + bytes([version]), fields, "<HI")

    def write(self, folder: Path, n_arrays: int) -> pd.DataFrame:
        """Write ``chip.bpm``, ``chip.egt`` and the IDATs below ``scans``; return their sheet."""
        (folder / "chip.bpm").write_bytes(self.bpm())
        (folder / "chip.egt").write_bytes(self.egt())
        rows = []
        for k in range(n_arrays):
            barcode, position = str(200_000_000_001 + k // 8), f"R{k % 8 + 1:02}C01"
            (home := folder / "scans" / barcode).mkdir(parents=True, exist_ok=True)
            for colour, content in self.idats(self.scan(k)[0], barcode, position).items():
                (home / f"{barcode}_{position}_{colour}.idat").write_bytes(content)
            rows.append((f"S{k}", barcode, position))
        return pd.DataFrame(rows, columns=["sample", "SentrixBarcode_A", "SentrixPosition_A"])
