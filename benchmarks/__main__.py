"""Run the benchmarks: each module `bench_NAME` yields figures from `run(options)`."""

import argparse
import platform
import tempfile
from importlib import import_module
from pathlib import Path

import cnvlib_ext
from benchmarks.harness import Figure, Options

HERE = Path(__file__).resolve().parent
NAMES = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _cells(figure: Figure) -> tuple[str, str, str]:
    bounds = {"≥": figure.at_least, "≤": figure.at_most}
    target = ", ".join(f"{sign} {_number(x)}" for sign, x in bounds.items() if x is not None)
    verdict = f"{target} **missed**" if figure.missed else target
    return figure.name, f"{_number(figure.value)} {figure.unit}".strip(), verdict


def _page(method: str, figures: list[Figure]) -> str:
    title, _, text = method.partition("\n")
    title = title.removesuffix(".")
    rows = [("Figure", "Measured", "Target"), *map(_cells, figures)]
    table = "".join(f"   * - {a}\n     - {b}\n     - {c}".rstrip() + "\n" for a, b, c in rows)
    options = "   :header-rows: 1\n   :widths: 60 20 20\n"
    return f"{title}\n{'-' * len(title)}\n{text}\n.. list-table::\n{options}\n{table}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}")
    parser.add_argument("--penncnv", type=Path, help="the folder of a built PennCNV")
    parser.add_argument("--gtc2vcf", type=Path, help="the bcftools plugin idat2gtc.so, built")
    parser.add_argument("--shared", type=Path, default=HERE.parents[1] / "shared")
    parser.add_argument("--quick", action="store_true", help="tiny inputs: only show that it runs")
    parser.add_argument("--write", action="store_true", help="rewrite docs/figures/NAME.inc")
    args = parser.parse_args()
    shared = args.shared if (args.shared / "data").is_dir() else None
    print(f"{platform.machine()}, {cnvlib_ext.BACKEND} kernels")
    for name in args.names or NAMES:
        module, figures = import_module(f"benchmarks.bench_{name}"), []
        print(f"\n{name}")
        with tempfile.TemporaryDirectory() as scratch:
            options = Options(Path(scratch), shared, args.penncnv, args.quick, args.gtc2vcf)
            for figure in module.run(options):
                figures.append(figure)
                print("  {:<90} {:>14}  {}".format(*_cells(figure)), flush=True)
        if args.write and figures and not args.quick:
            page = HERE.parent / "docs" / "figures" / f"{name}.inc"
            page.write_text(_page(module.__doc__ or name, figures), encoding="utf-8")


if __name__ == "__main__":
    main()
