"""Time structsvm beside its peers, on one thread, and write the figures as Markdown."""

import argparse
from importlib import import_module
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.harness import Bench, MissingDataError

SUITES = (
    "ocr",
    "own",
    "whole_job",
    "tagging",
    "kernels",
    "graphs",
    "parsing",
    "transducer",
    "ranking",
    "matching",
    "nested",
    "learning",
    "threads",
    "scaling",
    "cluster",
    "startup",
)
LONG_SUITES = ("dependencies", "languages", "encoders", "presets", "rna", "craft", "large_kernel")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    choices = f"by default {', '.join(SUITES)}; the long ones are {', '.join(LONG_SUITES)}"
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=choices)
    parser.add_argument("--repeats", type=int, default=3, help="rounds to take the median of (default: 3)")
    parser.add_argument("--output", type=Path, default=Path("build/benchmarks"), help="for results.md and gap.png")
    args = parser.parse_args()
    if unknown := set(args.suites) - {*SUITES, *LONG_SUITES}:
        parser.error(f"unknown suite {min(unknown)!r}")
    suites = {name: import_module(f"benchmarks.{name}") for name in args.suites or SUITES}
    args.output.mkdir(parents=True, exist_ok=True)
    bench = Bench(args.repeats, args.output)
    with threadpool_limits(1):
        for name, suite in suites.items():
            bench.print(f"\n## {name}\n\n| Case | structsvm | Peer | Ratio |\n|---|---|---|---|")
            try:
                suite.run(bench)
            except MissingDataError as reason:
                bench.print(f"\nSkipped: {reason}")


if __name__ == "__main__":  # Dask's workers import this module
    main()
