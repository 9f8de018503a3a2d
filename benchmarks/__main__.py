"""Time distsel beside its peers and print a Markdown table. Exits with 1 if a contender fails or answers differ."""

from __future__ import annotations

import argparse
import dataclasses
import sys
import tempfile
from pathlib import Path

from benchmarks.jobs import JOBS
from benchmarks.peers import CORES
from benchmarks.report import HEADER, LEGEND, Bench
from benchmarks.workloads import WORKLOADS, prepare


def _parse(argv: list[str] | None) -> argparse.Namespace:
    everyone = {each.name for job in JOBS.values() for each in (*job.ours, *job.peers, job.floor) if each}
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)} (default: all)")
    add("--workload", action="append", choices=WORKLOADS, help="may be repeated (default: all)")
    add("--scale", type=float, default=1.0, metavar="F", help="multiply the number of rows; targets apply only at 1")
    add("--data", type=Path, default=Path(tempfile.gettempdir(), "distsel-benchmarks"), metavar="DIR")
    add("--only", action="append", default=[], choices=sorted(everyone), help="a contender; may be repeated")
    add("--skip", action="append", default=[], choices=sorted(everyone), help="a contender to leave out")
    add("--repeat", type=int, default=1, metavar="N", help="report the best of N runs, or of those that fill 15 s")
    args = parser.parse_args(argv)
    if unknown := [name for name in args.jobs if name not in JOBS]:
        parser.error(f"there is no job {unknown[0]!r}; choose from {', '.join(JOBS)}")
    if args.repeat < 1 or args.scale <= 0:
        parser.error("--repeat and --scale must be positive")
    args.only = [name for name in args.only or everyone if name not in args.skip]
    return args


def main(argv: list[str] | None = None) -> int:
    args = _parse(argv)
    failed = False
    for name in args.workload or WORKLOADS:
        jobs = [JOBS[job] for job in args.jobs or JOBS if name in JOBS[job].workloads]
        if not jobs:
            continue
        workload = WORKLOADS[name].scaled(args.scale)
        # The same kinds of column as the real run, so that the same kernels get compiled.
        warm_up = prepare(
            dataclasses.replace(workload, rows=workload.warm_up_rows, columns=min(workload.columns, 300)), args.data
        )
        label = name if args.scale == 1 else f"{name}, scaled"
        bench = Bench(label, prepare(workload, args.data), warm_up, args.repeat, args.only)
        rows = [row for job in jobs for row in bench.rows(job)]
        print(f"### {label}: {workload.rows:,} × {workload.columns:,}, {CORES} cores, best of up to {args.repeat}\n")
        for row in (HEADER, ("---",) * len(HEADER), *rows):
            print(f"| {' | '.join(row)} |")
        print(flush=True)
        failed |= bench.failed
    print(LEGEND)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
