"""Run the benchmarks: each module `bench_NAME` yields figures from `run(options)`.

A NAME may also be a group: "speed" needs a quiet machine, "accuracy" times nothing, and "extra"
has more timings, which the manual's tables do not show. By default the first two run.
"""

import argparse
import platform
import tempfile
import time
from importlib import import_module
from pathlib import Path

import cnvlib_ext
from benchmarks import record
from benchmarks.harness import Options

HERE = Path(__file__).resolve().parent
NAMES = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
SPEED = ["default", "files", "sizes", "assoc_speed", "mixed", "haplotype_speed", "illumina_speed"]
SPEED += ["reading", "viterbi", "interfaces", "scale"]
EXTRA = ["biobank", "cnvhac_memory", "cnvhac_speed", "large_report", "mosaic_speed", "report"]
EXTRA += ["segments", "store"]
GROUPS = {"speed": SPEED, "extra": EXTRA, "accuracy": sorted({*NAMES} - {*SPEED, *EXTRA})}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}")
    parser.add_argument("--penncnv", type=Path, help="the folder of a built PennCNV")
    parser.add_argument("--gtc2vcf", type=Path, help="the bcftools plugin idat2gtc.so, built")
    parser.add_argument("--shared", type=Path, default=HERE.parents[1] / "shared")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="tiny inputs: only show that it runs")
    mode.add_argument("--write", action="store_true", help="put the figures in the manual")
    args = parser.parse_args()
    names = [n for word in args.names or ("accuracy", "speed") for n in GROUPS.get(word, [word])]
    if unknown := set(names) - set(NAMES):
        parser.error(f"there is no benchmark {min(unknown)!r}")
    shared = args.shared if (args.shared / "data").is_dir() else None
    print(f"{platform.machine()}, {cnvlib_ext.BACKEND} kernels")
    for name in names:
        module, figures = import_module(f"benchmarks.bench_{name}"), []
        print(f"\n{name}: {module.__doc__}")
        start = time.perf_counter()
        with tempfile.TemporaryDirectory() as scratch:
            options = Options(Path(scratch), shared, args.penncnv, args.quick, args.gtc2vcf)
            for figure in module.run(options):
                figures.append(figure)
                verdict = figure.target + " MISSED" * figure.missed
                print(f"  {figure.name:<90} {figure.text:>14}  {verdict}", flush=True)
        print(f"  ({time.perf_counter() - start:.0f} s)")
        if args.write and figures:
            record.add(name, figures)
    if args.write:
        print("", *record.outdated(record.load()), sep="\n")


if __name__ == "__main__":
    main()
