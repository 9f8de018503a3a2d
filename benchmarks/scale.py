"""How well `auto` chooses on large tables: select on the training rows, then fit two kinds of model to all of them."""

from __future__ import annotations

import argparse
import hashlib
import json
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score, roc_auc_score

import distsel as ds
from benchmarks.quality import print_table, verdict
from benchmarks.scale_data import CASES
from benchmarks.scale_peers import JUDGES, PEERS

LOSS, BEHIND = 0.003, 0.005
SPEED_UPS = {"CatBoost": 10, "RFE": 5}
BLOCKS = 20
FILE_ROWS = 125_000


class Trial:
    """One table. What the peers and the judges find is kept in `folder`, so that a second run is quick."""

    def __init__(self, name: str, folder: Path, jobs: int) -> None:
        self.name, self.case, self.jobs = name, CASES[name], jobs
        self.folder = folder / name
        self.folder.mkdir(parents=True, exist_ok=True)
        self.train, self.test = self.case.make()
        self.names = [name for name in self.train if name not in ("y", self.case.time)]

    def _kept(self, key: str, compute: Callable[[], Any]) -> Any:
        file = self.folder / f"{key}.json"
        if not file.exists():
            file.write_text(json.dumps(compute()))
        return json.loads(file.read_text())

    def parquet(self) -> Path:
        folder = self.folder / "train"
        if not (folder / "_SUCCESS").exists():
            folder.mkdir(exist_ok=True)
            for start in range(0, len(self.train), FILE_ROWS):
                self.train[start : start + FILE_ROWS].to_parquet(folder / f"{start:08}.parquet", index=False)
            (folder / "_SUCCESS").touch()
        return folder

    def auto(self, k: int | None = None) -> ds.Selection:
        task = "regression" if self.case.regression else "classification"
        return ds.select(self.parquet(), "y", task=task, time=self.case.time, k=k)

    def run_peer(self, peer: str) -> list[str]:
        return PEERS[peer](self.train[self.names], self.train["y"].to_numpy(), self.case, self.jobs)

    def peer(self, peer: str) -> list[str]:
        return self._kept(peer, lambda: self.run_peer(peer))

    def _score(self, y: np.ndarray, outputs: np.ndarray) -> float:
        if self.case.regression:
            return r2_score(y, outputs)
        return roc_auc_score(y, outputs[:, 1] if outputs.shape[1] == 2 else outputs, multi_class="ovr")

    def scores(self, judge: str, columns: Sequence[str]) -> np.ndarray:
        """On the test rows, and then on those less each block of them, for the jackknife."""
        names = [name for name in self.names if name in set(columns)]
        y = self.test["y"].to_numpy()
        block = np.arange(len(y)) * BLOCKS // len(y)

        def compute() -> list[float]:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                given = self.train[names], self.train["y"].to_numpy(), self.test[names]
                outputs = JUDGES[judge](*given, self.case, self.jobs)
            return [self._score(y[block != each], outputs[block != each]) for each in range(-1, BLOCKS)]

        return np.array(self._kept(f"{judge}-{hashlib.sha256(repr(names).encode()).hexdigest()[:16]}", compute))


def _error(differences: np.ndarray) -> float:
    return float(differences[1:].std() * np.sqrt(BLOCKS - 1))


def _paired(differences: np.ndarray) -> str:
    return f"{differences[0]:+.4f} ± {_error(differences):.4f}"


def _needless(trial: Trial, kept: Sequence[str]) -> str:
    """Noise, and the members of a family of near-copies beyond its first."""
    noise = {name for name in trial.names if name.startswith(("noise_", "copy_"))}
    families = {name.partition("_of_")[2] or name for name in kept if not name.startswith("noise_")}
    return f"{len(kept) - len(families)} of {len(noise)}" if noise else ""


def without_k(trial: Trial, result: ds.Selection) -> list[str]:
    gains = [trial.scores(judge, result.selected) - trial.scores(judge, trial.names) for judge in JUDGES]
    return [
        f"{trial.name}, {len(trial.train):,} × {len(trial.names):,}",
        str(len(result.selected)),
        _needless(trial, result.selected),
        f"{trial.scores('LightGBM', trial.names)[0]:.4f}",
        *map(_paired, gains),
        verdict(gains[0][0] >= -LOSS),
    ]


def with_k(scores: dict[str, dict[str, np.ndarray]], judge: str) -> None:
    rows = []
    for name, own in scores.items():
        lead = own["auto"] - max((own[peer] for peer in PEERS), key=lambda each: each[0])
        figures = (f"{each[0]:.4f}" for each in own.values())
        rows.append([name, CASES[name].k, *figures, _paired(lead), verdict(lead[0] >= -BEHIND - _error(lead))])
    means = pd.DataFrame(scores).map(lambda each: each[0]).mean(axis=1)
    lead = means["auto"] - means[list(PEERS)].max()
    rows.append(["mean", "", *means.map("{:.4f}".format), f"{lead:+.4f}", verdict(lead > 0)])
    print_table(f"With k, judged by {judge}", ["table", "k", "auto", *PEERS, "auto - best", "rule"], rows)


def quality(names: Sequence[str], folder: Path, jobs: int) -> None:
    rows, scores = [], {judge: {} for judge in JUDGES}
    for name in names:
        print(name, file=sys.stderr)
        trial = Trial(name, folder, jobs)
        result = trial.auto()
        rows.append(without_k(trial, result))
        sets = {"auto": result.top(trial.case.k).selected} | {peer: trial.peer(peer) for peer in PEERS}
        for judge in JUDGES:
            scores[judge][name] = {method: trial.scores(judge, columns) for method, columns in sets.items()}
    header = ["table", "kept", "needless ones kept", "all", *(f"auto - all, {judge}" for judge in JUDGES)]
    print_table("Without k", [*header, f"within {LOSS}"], rows)
    for judge in JUDGES:
        with_k(scores[judge], judge)


def _seconds(call: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def timing(names: Sequence[str], folder: Path, jobs: int) -> None:
    """The peers start from a frame in memory, and `auto` from Parquet."""
    rows = []
    for name in names:
        trial = Trial(name, folder, jobs)
        trial.auto()  # compiles, and fills the page cache
        ours = _seconds(trial.auto, trial.case.k)
        row = [name, f"{ours:.1f} s"]
        for peer, goal in SPEED_UPS.items():
            seconds = _seconds(trial.run_peer, peer)
            row.append(f"{seconds:.0f} s, {seconds / ours:.1f}×: {verdict(seconds >= goal * ours)}")
        rows.append(row)
    print_table("Time", ["table", "auto", *(f"{peer}, goal {goal}×" for peer, goal in SPEED_UPS.items())], rows)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir()) / "distsel-benchmarks" / "scale")
    parser.add_argument("--jobs", type=int, default=-1, help="threads for the peers and the judges")
    parser.add_argument("--timing", action="store_true", help="compare times, and not scores")
    given = parser.parse_args(arguments)
    if unknown := [name for name in given.tables if name not in CASES]:
        parser.error(f"unknown table {unknown[0]!r}; choose from {', '.join(CASES)}")
    (timing if given.timing else quality)(given.tables or list(CASES), given.folder, given.jobs)
    return 0


if __name__ == "__main__":
    sys.exit(main())
