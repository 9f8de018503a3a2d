"""Time distsel beside its peers and print Markdown tables. Exits with 1 if a contender fails or answers differ."""

from __future__ import annotations

import argparse
import dataclasses
import re
import sys
import tempfile
from pathlib import Path

from benchmarks.jobs import JOBS
from benchmarks.report import HEADER, Bench
from benchmarks.workloads import WORKLOADS, prepare


def _parse(argv: list[str] | None) -> argparse.Namespace:
    names = list(dict.fromkeys(job.name for job in JOBS))
    everyone = {each.name for job in JOBS for workload in job.workloads for each in job.contenders(workload)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(map(repr, names))} (default: all)")
    add("--workload", action="append", choices=WORKLOADS, help="may be repeated (default: all)")
    add("--scale", type=float, default=1.0, metavar="F", help="multiply the number of rows; targets apply only at 1")
    add("--data", type=Path, default=Path(tempfile.gettempdir(), "distsel-benchmarks"), metavar="DIR")
    add("--skip", action="append", default=[], choices=sorted(everyone), metavar="NAME", help="a peer or an interface")
    add("--repeat", type=int, default=3, metavar="N", help="report the best of N runs, or of those that fill 2 s")
    add("--write", type=Path, metavar="PAGE", help="put each table between its workload's marks in this page")
    args = parser.parse_args(argv)
    if unknown := [name for name in args.jobs if name not in names]:
        parser.error(f"there is no job {unknown[0]!r}; choose from {', '.join(map(repr, names))}")
    if args.repeat < 1 or args.scale <= 0:
        parser.error("--repeat and --scale must be positive")
    if args.write and (args.jobs or args.skip or args.scale != 1):
        parser.error("--write takes whole tables, so leave out jobs, --skip and --scale")
    args.jobs, args.only = args.jobs or names, everyone.difference(args.skip)
    return args


def with_table(page: str, workload: str, table: str) -> str:
    marked = rf"(?<=<!-- {workload} -->\n).*?(?=<!-- /{workload} -->)"
    page, found = re.subn(marked, lambda _: table, page, flags=re.DOTALL)
    if not found:
        raise SystemExit(f"The page has no <!-- {workload} --> and <!-- /{workload} --> lines; add them.")
    return page


def main(argv: list[str] | None = None) -> int:
    args = _parse(argv)
    failed = False
    for name in args.workload or WORKLOADS:
        jobs = [job for job in JOBS if job.name in args.jobs and name in job.workloads]
        if not jobs:
            continue
        workload = WORKLOADS[name].scaled(args.scale)
        # The same kinds of column as the real run, so that the same kernels get compiled.
        tiny_rows = min(workload.warm_up_rows, workload.rows)
        tiny = dataclasses.replace(workload, rows=tiny_rows, columns=min(workload.columns, 300))
        bench = Bench(name, prepare(workload, args.data), args.only, full_size=args.scale == 1)
        bench.run(jobs, prepare(tiny, args.data), args.repeat)
        rows = [HEADER, ("---",) * len(HEADER), *map(bench.row, jobs)]
        used = [column for column in zip(*rows) if any(column[2:])]
        table = "".join(f"| {' | '.join(row)} |\n" for row in zip(*used))
        print(f"### {name}: {workload.rows:,} × {workload.columns:,}\n\n{table}", flush=True)
        if args.write:
            args.write.write_text(with_table(args.write.read_text("utf-8"), name, table), "utf-8")
        failed |= bench.failed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
