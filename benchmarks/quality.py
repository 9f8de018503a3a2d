"""How well `auto` chooses: select on training rows, then score a LightGBM model of those columns on test rows."""

from __future__ import annotations

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score, roc_auc_score

import distsel as ds
from benchmarks import quality_peers as peers
from benchmarks.quality_data import CASES, TIMED, Case, Table

OURS = ("auto", "auto-k")
METHODS = ("all", *OURS, *peers.PEERS)
LOSS, BEHIND, KEPT_SHARE, SPEED_UP = 0.005, 0.01, 0.25, 3


def score(train: Table, test: Table, columns: Sequence[str], regression: bool) -> float:
    if not columns:
        return 0.0 if regression else 0.5
    # In the table's order, so that the same set always gets the same score.
    x, held_out = (each.loc[:, each.columns.isin(columns)].pipe(_numbered) for each in (train[0], test[0]))
    model = peers.trees(regression, 0).fit(x, train[1])
    if regression:
        return r2_score(test[1], model.predict(held_out))
    chances = model.predict_proba(held_out)
    return roc_auc_score(test[1], chances[:, 1] if chances.shape[1] == 2 else chances, multi_class="ovr")


def _numbered(x: pd.DataFrame) -> pd.DataFrame:
    return x.set_axis([f"f{at}" for at in range(x.shape[1])], axis=1)


def _auto(case: Case, train: Table, seed: int, k: int | None = None) -> ds.Selection:
    task = "regression" if case.regression else "classification"  # classes numbered from 0 would pass for amounts
    return ds.select(train[0].copy().assign(target=train[1]), target="target", task=task, k=k, random_state=seed)


def trial(case: Case, method: str, seed: int) -> dict[str, Any]:
    (train, test), found = case.split(seed), {}
    if method in OURS:
        result = _auto(case, train, seed, case.k if method == "auto-k" else None)
        columns, found = result.selected, {"signal": result.evidence["signal"]}
    elif method == "all":
        columns = list(train[0])
    else:
        columns = peers.PEERS[method](*train, case.regression, case.k, seed)
    return found | {"score": score(train, test, columns, case.regression), "kept": len(columns)}


def trials(names: Sequence[str], methods: Sequence[str], seeds: int, cache: Path | None) -> pd.DataFrame:
    rows = []
    for name in names:
        print(name, file=sys.stderr)
        for method in methods:
            for seed in range(seeds):
                file = cache / f"{name}-{method}-{seed}.json" if cache and method not in OURS else None
                row = json.loads(file.read_text()) if file and file.exists() else trial(CASES[name], method, seed)
                if file:
                    file.write_text(json.dumps(row))
                rows.append(row | {"dataset": name, "method": method, "seed": seed})
    return pd.DataFrame(rows).set_index(["dataset", "seed", "method"]).unstack("method")


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(f"## {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def _paired(differences: pd.Series) -> str:
    return f"{differences.mean():+.4f}" + (f" ± {differences.sem():.4f}" if len(differences) > 1 else "")


def without_k(results: pd.DataFrame, names: Sequence[str]) -> None:
    rows = []
    for name in names:
        scores, kept = results["score"].loc[name], results["kept"].loc[name].mean()
        gain, signal = scores["auto"] - scores["all"], results["signal"].loc[name]["auto"].astype(bool)
        rows.append(
            [
                name,
                *(f"{scores[method].mean():.4f}" for method in ("all", "auto")),
                _paired(gain),
                verdict(gain.mean() >= -LOSS),
                f"{kept['auto']:.1f} of {kept['all']:.0f}",
                verdict(kept["auto"] <= KEPT_SHARE * kept["all"]) if CASES[name].mostly_noise else "",
                f"{(~signal).sum()} of {len(signal)}" + (f", {verdict(not signal.any())}" if name == "noise" else ""),
            ]
        )
    header = ["dataset", "all", "auto", "auto - all", f"within {LOSS}", "kept", "a quarter at most", "says no signal"]
    print_table("Without k", header, rows)


def with_k(results: pd.DataFrame, names: Sequence[str], rivals: list[str]) -> None:
    scores, rows = results["score"].loc[list(names), ["auto-k", *rivals]], []
    for name, each in [*((name, scores.loc[name]) for name in names), ("mean", scores.groupby("seed").mean())]:
        best = each[rivals].mean().idxmax()
        lead = each["auto-k"] - each[best]
        allowed = 0 if name == "mean" else BEHIND + np.nan_to_num(lead.sem())
        k = "" if name == "mean" else CASES[name].k
        rows.append([name, k, *each.mean().map("{:.4f}".format), best, _paired(lead), verdict(lead.mean() >= -allowed)])
    print_table("With k", ["dataset", "k", "auto", *rivals, "best peer", "auto - best", "rule"], rows)
    print(f"The rule: at most {BEHIND} behind the best peer beyond the standard error, and not behind in the mean.\n")


def _timed(call: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    answer = call(*arguments)
    return time.perf_counter() - start, answer


def timing(cases: dict[str, Case]) -> None:
    speeds = []
    for name, case in cases.items():
        train, _ = case.split(0)
        label = f"{name}, {len(train[0]):,} × {train[0].shape[1]}"
        small = train[0].iloc[:100, :12], train[1][:100]  # imports, compilation and worker processes are not timed
        _auto(case, small, 0)
        ours, _ = _timed(_auto, case, train, 0)
        peers.rfecv(*small, case.regression, 0)
        for peer, (seconds, _) in (
            ("RFECV", _timed(peers.rfecv, *train, case.regression, 0)),
            ("Boruta", _timed(peers.boruta, *train, case.regression, case.k, 0, -1)),
        ):
            ratio = seconds / ours
            speeds.append(
                [label, peer, f"{seconds:.1f} s", f"{ours:.1f} s", f"{ratio:.1f}×", verdict(ratio >= SPEED_UP)]
            )
    print_table("Time, on every core", ["table", "peer", "its time", "auto", "ratio", f"{SPEED_UP}× faster"], speeds)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    parser.add_argument("datasets", nargs="*", metavar="DATASET", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", action="append", choices=METHODS[1:], help="run this method; may be repeated")
    parser.add_argument("--cache", type=Path, help="a folder in which the peers' results are kept between runs")
    parser.add_argument("--timing", action="store_true", help="compare times on the tables with hundreds of columns")
    given = parser.parse_args(arguments)
    known = TIMED if given.timing else CASES
    if unknown := [name for name in given.datasets if name not in known]:
        parser.error(f"unknown dataset {unknown[0]!r}; choose from {', '.join(known)}")
    names = [name for name in given.datasets or known if known[name].available]
    if absent := [name for name in given.datasets or known if name not in names]:
        print(f"Skipped, as their files are not in ../shared/data: {', '.join(absent)}.\n")
    if given.timing:
        timing({name: TIMED[name] for name in names})
    elif names:
        if given.cache:
            given.cache.mkdir(parents=True, exist_ok=True)
        methods = [method for method in METHODS if method == "all" or method in (given.only or METHODS)]
        results, rivals = trials(names, methods, given.seeds, given.cache), [m for m in methods if m in peers.PEERS]
        print(f"Test AUC or R², the mean of {given.seeds} seeds; ± is the standard error of the paired differences.\n")
        if "auto" in methods:
            without_k(results, names)
        if "auto-k" in methods and rivals:
            with_k(results, names, rivals)
        elif methods[1:] != ["auto"]:
            means = results["score"].groupby("dataset").mean().loc[names, methods].map("{:.4f}".format)
            print_table("Scores", ["dataset", *methods], means.itertuples())
    return 0


if __name__ == "__main__":
    sys.exit(main())
