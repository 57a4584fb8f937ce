"""The command line. Each command is a few calls of the library, and holds no logic of its own."""

import argparse
import re
import sys
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import cnvlib
from cnvlib._core.display import printable

_FAILED, _INTERRUPTED = 1, 130
_KEYWORD = re.compile(r"(?<= )(markers|samples|species|build|reference|phenotype|cdf)=(?=[ .,;])")
_COMMANDS = {
    "demo": "simulate a cohort, analyse it, and compare the result with the truth",
    "import": "read signal or CEL files into a store",
    "call": "call CNVs, and save the study",
    "assoc": "test a study for association with a phenotype",
    "plot": "draw a study's signal, calls, quality or associations",
    "report": "write a study as one HTML file",
}


def _demo(parser: ArgumentParser) -> None:
    parser.add_argument("--n-samples", type=int, default=400, metavar="N", help="default: 400")
    parser.add_argument("--n-markers", type=int, default=10_000, metavar="N", help="default: 10000")
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="default: 1")
    parser.add_argument("-o", "--output", metavar="STUDY", help="save the study in this folder")
    _report_option(parser)


def _import(parser: ArgumentParser) -> None:
    _reading(parser, "signal or CEL files, folders or globs")
    parser.add_argument("-o", "--output", required=True, metavar="STORE", help="a new Zarr store")
    parser.add_argument("--append", action="store_true", help="add the samples to the store")


def _call(parser: ArgumentParser) -> None:
    _reading(parser, "a store; or signal or CEL files, folders or globs")
    parser.add_argument(
        "-o", "--output", required=True, metavar="STUDY", help="a folder to save in"
    )
    parser.add_argument("--method", help="cohort (the default), cnvhac, penncnv or gwcnv")
    parser.add_argument("--reference", metavar="PATH", help="a study or a saved model: no refit")
    _testing(parser, required=False)
    parser.add_argument("--calls", metavar="FILE", help="write .tsv, .csv, .rawcnv, .bed or .vcf")
    parser.add_argument("--qc", metavar="FILE", help="write the samples' quality as .tsv or .csv")
    _report_option(parser)


def _assoc(parser: ArgumentParser) -> None:
    _study(parser, "FILE", "the results, as .tsv or .csv")
    _testing(parser, required=True)
    parser.add_argument("--samples", metavar="FILE", help="a sample sheet with further columns")
    parser.add_argument("--save", metavar="STUDY", help="save the tested study in another folder")
    _report_option(parser)


def _plot(parser: ArgumentParser) -> None:
    _study(parser, "FILE", "the picture, as .png, .pdf or .svg")
    parser.add_argument(
        "kind",
        help="signal, genome, heatmap, clusters, frequency, sizes, quality, batches, sex, "
        "manhattan or qq",
    )
    parser.add_argument("--sample", nargs="+", metavar="NAME", help="for signal and genome")
    parser.add_argument("--region", help="for signal, heatmap and clusters; as chr3:3.9M-4.1M")
    parser.add_argument("--by", metavar="COLUMN", help="groups for heatmap, clusters and batches")
    parser.add_argument("--phenotype", metavar="COLUMN", help="for manhattan and qq, of several")


def _report(parser: ArgumentParser) -> None:
    _study(parser, "FILE", "the HTML file")
    parser.add_argument("--title", metavar="TEXT")


def _reading(parser: ArgumentParser, inputs: str) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help=inputs)
    several: dict[str, Any] = {"action": "append", "metavar": "FILE"}
    parser.add_argument("--markers", **several, help="a PFB, manifest, SNP_Map, .bim or annotation")
    parser.add_argument("--samples", metavar="FILE", help="a sample sheet")
    parser.add_argument("--probes", **several, help="for CEL files, the chip's probe_tab")
    parser.add_argument("--cdf", metavar="FILE", help="for CEL files of a Mapping chip")
    parser.add_argument("--build", help="of the coordinates, such as hg19")
    parser.add_argument("--species", help="by default, inferred from the chromosomes")


def _study(parser: ArgumentParser, metavar: str, output: str) -> None:
    parser.add_argument("study", metavar="STUDY", help="a folder from 'cnvlib call'")
    parser.add_argument("-o", "--output", required=True, metavar=metavar, help=output)


def _testing(parser: ArgumentParser, *, required: bool) -> None:
    columns: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "COLUMN"}
    parser.add_argument("--phenotype", required=required, **columns, help="of the sample sheet")
    parser.add_argument("--covariates", **columns, help="of the sample sheet")


def _report_option(parser: ArgumentParser) -> None:
    parser.add_argument("--report", metavar="FILE", help="also write an HTML report")


def _running(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("how the work runs")
    group.add_argument("--threads", type=int, metavar="N", help="default: all cores")
    group.add_argument("--memory", metavar="SIZE", help="a budget, such as 8GB")
    group.add_argument("--workdir", metavar="FOLDER", help="keep finished work here, to resume")
    group.add_argument("--progress", action=argparse.BooleanOptionalAction, help="show bars")


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="cnvlib", description="From SNP-array intensities to CNV calls and associations."
    )
    parser.add_argument("--version", action="version", version=f"cnvlib {cnvlib.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    adders = (_demo, _import, _call, _assoc, _plot, _report)
    for (name, purpose), add_options in zip(_COMMANDS.items(), adders, strict=True):
        command = commands.add_parser(
            name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}."
        )
        add_options(command)
        _running(command)
    return parser


def _say(kind: str, message: object) -> None:
    """Print one line, in which the library's keywords are spelled as options."""
    line = _KEYWORD.sub(r"--\1", " ".join(str(message).splitlines()))
    line = line.replace("use io.read_cel", "give --probes and --markers")
    print(f"cnvlib: {kind}: {printable(line)}", file=sys.stderr)


def _run(args: Namespace) -> str:
    from cnvlib import blocks
    from cnvlib.cli import commands

    options = dict(vars(args))
    command = commands.BY_NAME[options.pop("command")]
    running = {name: options.pop(name) for name in ("memory", "workdir", "progress")}
    with blocks.using(n_threads=options.pop("threads"), **running):
        return command(**options)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    args = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            say_once = cache(partial(_say, "warning"))
            warnings.showwarning = lambda message, *_, **__: say_once(str(message))
            account = _run(args)
    except (cnvlib.InputError, OSError, ImportError, MemoryError) as error:
        _say("error", str(error) or "out of memory. Try --memory, or import to a store first.")
        return _FAILED
    except KeyboardInterrupt:
        _say("error", "interrupted.")
        return _INTERRUPTED
    encoding = sys.stdout.encoding or "utf-8"
    print(account.encode(encoding, "backslashreplace").decode(encoding))
    return 0
