"""The table of jobs. To add one, write its calls in `ours` and `peers`, or in `models`, and list it in `JOBS`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks import models, others, ours, peers, scaling, sources
from benchmarks.runner import Contender
from benchmarks.workloads import SHAPES, Dataset


@dataclasses.dataclass(frozen=True)
class Check:
    """The cells on which answers must agree; `tolerance` is relative above 1 and absolute below."""

    fields: tuple[str, ...] | None  # None for a square table, whose fields are its rows
    rows: Callable[[Dataset], list[str]] = lambda data: data.features
    tolerance: float = 1e-9


@dataclasses.dataclass(frozen=True)
class Job:
    name: str
    ours: tuple[Contender, ...]
    check: Check
    peers: tuple[Contender, ...] = ()
    parts: tuple[Job, ...] = ()  # where no peer does it all: the fastest peers of these jobs, added up
    floor: Contender | None = None
    speedup: float | None = None  # target: at least this many times faster than the fastest peer
    over_floor: float | None = None  # target: at most this many times the floor's time
    memory_share: float | None = None  # target: at most this share of the fastest peer's peak memory
    most_seconds: float | None = None  # target: no longer than this
    workloads: tuple[str, ...] = ("tall", "wide", "small", *SHAPES)
    target_workloads: tuple[str, ...] = ("tall",)


TWO_CLASSES = ("tall", "wide", "small", *(name for name in SHAPES if name != "50-classes"))
NOTHING = Check(())

FILTERS = Job(
    "filters",
    ours=(Contender("distsel", ours.filters),),
    peers=(Contender("polars", peers.polars_filters),),
    floor=Contender("decode", peers.decode),
    check=Check(("kept",)),
    over_floor=1.6,
)
PROFILE = Job(
    "profile",
    ours=(Contender("distsel", ours.profile),),
    peers=(Contender("polars", peers.polars_profile),),
    check=Check(("n_missing", "mean", "variance", "min", "max", "n_distinct", "top_share", "duplicate_of")),
    speedup=4,
)
CORRELATION = Job(
    "correlation",
    ours=(Contender("distsel", ours.correlation),),
    peers=(Contender("numpy", peers.numpy_correlation),),
    check=Check(None, lambda data: [name for name in data.numeric if name not in data.gappy]),
    speedup=3,
)
AUC = Job(
    "auc",
    ours=(Contender("distsel", ours.auc),),
    peers=(
        Contender("scipy", peers.scipy_auc),
        Contender("roc_auc_score", peers.sklearn_auc),
        Contender("polars-ds", peers.polars_ds_auc),
    ),
    check=Check(("auc",), lambda data: data.numeric),
    workloads=TWO_CLASSES,
    speedup=10,
)
MI = Job(
    "mi",
    ours=(Contender("distsel", partial(ours.score, "mi")),),
    peers=(Contender("scikit-learn", peers.sklearn_mi),),
    # Each side chooses its own bins, so only columns that need none can agree.
    check=Check(("mi_raw",), lambda data: data.text + data.flags),
)
TEST = Job(
    "test",
    ours=(Contender("distsel", partial(ours.score, "test")),),
    peers=(Contender("scipy", peers.scipy_test),),
    # A flag can fairly be tested as a number or as a category.
    check=Check(("statistic",), lambda data: [name for name in data.features if name not in data.flags], 1e-6),
)
SCREEN = Job(
    "screen",
    ours=(
        Contender("distsel", ours.screen),
        Contender("distsel-workers", ours.screen, setup=ours.two_workers),
        # Its time includes starting Python, imports and saving the result, which no peer's does.
        Contender("distsel-command", ours.screen_command, has_target=False, warm_ups=1),
    ),
    parts=(PROFILE, CORRELATION, AUC, MI, TEST),
    workloads=TWO_CLASSES,
    # Copies are dropped before they are scored.
    check=Check(("auc", "kept"), lambda data: [name for name in data.numeric if not name.startswith("copy_")]),
    speedup=10,
)
VIF = Job(
    "vif",
    ours=(Contender("distsel", models.vif),),
    peers=(Contender("statsmodels", models.statsmodels_vif),),
    check=Check(("kept", "vif"), tolerance=1e-6),
    speedup=1000,
    workloads=("ames-sized",),
    target_workloads=("ames-sized",),
)
PERMUTATION = Job(
    "permutation",
    ours=(Contender("distsel", models.permutation, prepare=models.fitted_forest),),
    peers=(Contender("scikit-learn", models.sklearn_permutation, models.joblib_pool, prepare=models.fitted_forest),),
    # Each side draws its own shuffles.
    check=Check(("importance_mean",), tolerance=1e-2),
    speedup=20,
    workloads=("forest",),
    target_workloads=("forest",),
)
MI_KNN = Job(
    "mi_knn",
    ours=(Contender("distsel", models.mi_knn),),
    peers=(Contender("scikit-learn", models.sklearn_mi_knn, models.joblib_pool),),
    # scikit-learn adds a little noise, which moves a few points across a neighbourhood's edge.
    check=Check(("mi_knn",), tolerance=1e-4),
    speedup=10,
    workloads=("neighbours",),
    target_workloads=("neighbours",),
)
LEAST_SQUARES = Job(
    "least-squares",
    ours=(Contender("distsel", partial(models.sequential, models.line, 10)),),
    peers=(
        Contender("scikit-learn", partial(models.sklearn_sequential, models.line, 10), models.joblib_pool),
        # With fits this short, handing them to other processes can cost more than it saves.
        Contender("scikit-learn-serial", partial(models.sklearn_sequential, models.line, 10, n_jobs=None)),
    ),
    check=Check(("kept",)),
    speedup=100,
    workloads=("linear",),
    target_workloads=("linear",),
)
LASSO = Job(
    "lasso",
    ours=(Contender("distsel", models.lasso),),
    peers=(Contender("scikit-learn", models.sklearn_lasso),),
    # Each side draws its own folds, so the penalties can be a few steps apart.
    check=Check(("coefficient",), lambda data: data.numeric, 2e-2),
    speedup=3,
    memory_share=0.2,
    workloads=("tall",),
)
MRMR = Job(
    "mrmr",
    ours=(Contender("distsel", models.mrmr),),
    peers=(
        Contender("mrmrs", models.mrmrs_mrmr),
        Contender("mrmr-selection", models.mrmr_selection, models.joblib_pool),
    ),
    # Once the signal is used up, the picks are noise divided by noise, which each library floors in its own way.
    check=Check(("kept",), models.linear_signals),
    speedup=2,
    workloads=("tall",),
)
SEQUENTIAL = Job(
    "sequential",
    ours=(
        Contender("distsel", partial(models.sequential, models.tree, 5)),
        Contender("distsel-workers", partial(models.sequential, models.tree, 5), setup=ours.two_workers),
    ),
    peers=(Contender("scikit-learn", partial(models.sklearn_sequential, models.tree, 5), models.joblib_pool),),
    check=Check(("kept",)),
    speedup=1,
    workloads=("search",),
    target_workloads=("search",),
)
RFECV = Job(
    "rfecv",
    ours=(Contender("distsel", models.rfecv), Contender("distsel-workers", models.rfecv, setup=ours.two_workers)),
    peers=(Contender("scikit-learn", models.sklearn_rfecv, models.joblib_pool),),
    check=Check(("kept",)),
    speedup=1,
    workloads=("search",),
    target_workloads=("search",),
)
CSV = Job(
    "csv",
    ours=(Contender("distsel", sources.screen_csv, prepare=sources.as_csv),),
    peers=(Contender("distsel-parquet", ours.screen),),
    floor=Contender("parse+parquet", sources.parse_then_screen, prepare=sources.as_csv),
    check=SCREEN.check,
    over_floor=1.5,
    workloads=("csv",),
    target_workloads=("csv",),
)
SMALL_FILES = Job(
    "small-files",
    ours=(Contender("distsel", ours.screen),),
    peers=(Contender("distsel-large-files", sources.screen_large_files, prepare=sources.as_large_files),),
    floor=Contender("decode+large-twice", sources.decode_then_screen_twice, prepare=sources.as_large_files),
    check=SCREEN.check,
    over_floor=1,
    workloads=("small-files",),
    target_workloads=("small-files",),
)
STRINGS = Job(
    "strings",
    ours=(Contender("distsel-1GB-workers", sources.screen_with_no_worker_lost, setup=sources.small_workers),),
    peers=(Contender("polars-counts-only", sources.polars_distinct),),
    # A column too large to sort in a worker's memory is counted by a sketch.
    check=Check(("n_distinct",), lambda data: data.text, 2e-2),
    workloads=("strings",),
    target_workloads=("strings",),
)


def _on(workload: str, name: str, contender: Contender, check: Check, **more: Any) -> Job:
    return Job(name, (contender,), check, workloads=(workload,), target_workloads=(workload,), **more)


THREADS, WORKERS, COMMAND = SCREEN.ours
SAME_VERDICTS = Check(("kept", "auc"))
SCALING = (
    _on(
        "tall",
        "two-workers",
        WORKERS,
        SAME_VERDICTS,
        speedup=1.7,
        peers=(Contender("one-worker", ours.screen, partial(ours.two_workers, 1)),),
    ),
    _on("tall", "workers-or-threads", WORKERS, NOTHING, floor=THREADS, over_floor=1.3),
    _on(
        "tall",
        "ten-times-the-rows",
        Contender("distsel-1GB-workers", scaling.longer, partial(ours.two_workers, 2, "1GB")),
        NOTHING,
        floor=Contender("tall-on-1GB-workers", ours.screen, partial(ours.two_workers, 2, "1GB")),
        over_floor=12,
    ),
    _on(
        "tall",
        "cache",
        Contender("rerun", scaling.rerun, prepare=scaling.rerun),
        SAME_VERDICTS,
        speedup=10,
        peers=(Contender("first-run", scaling.first_run),),
    ),
    _on(
        "tall",
        "auto",
        Contender("distsel", scaling.auto, warm_ups=1),
        NOTHING,
        speedup=1,
        peers=(Contender("lightgbm-once", scaling.lightgbm_once),),
    ),
    _on(
        "very-wide",
        "screen-very-wide",
        THREADS,
        NOTHING,
        speedup=2,
        peers=(Contender("matrix-product", scaling.full_product),),
    ),
    _on("small", "import", Contender("distsel", scaling.bare_import), NOTHING, most_seconds=0.3),
    _on("small", "help", Contender("distsel", scaling.usage), NOTHING, most_seconds=0.3),
    _on("small", "warm-screen", THREADS, NOTHING, most_seconds=0.1),
    _on("small", "whole-command", dataclasses.replace(COMMAND, has_target=True), NOTHING, most_seconds=3),
    _on("small", "auto-command", Contender("distsel", partial(ours.screen_command, recipe="auto")), NOTHING),
    _on("small", "compilation", Contender("distsel", scaling.compilation, warm_ups=0), NOTHING, most_seconds=15),
)
OTHERS = (
    Job(
        "regression",
        (Contender("distsel", others.regression),),
        Check(("r",), lambda data: data.numeric),
        (Contender("scipy", others.scipy_regression),),
        workloads=("tall", "wide", "small"),
    ),
    Job(
        "ks",
        (Contender("distsel", others.ks),),
        Check(("ks",), lambda data: data.numeric),
        (Contender("scipy", others.scipy_ks),),
        workloads=("small", "zstd"),
        target_workloads=(),
    ),
    Job(
        "apply",
        (Contender("distsel", others.apply),),
        Check(("rows",)),
        (Contender("polars", others.polars_apply),),
        workloads=("tall", "small"),
    ),
)

JOBS = {
    job.name: job
    for job in (
        *(FILTERS, PROFILE, CORRELATION, AUC, MI, TEST, SCREEN),
        *(VIF, PERMUTATION, MI_KNN, LEAST_SQUARES, LASSO, MRMR, SEQUENTIAL, RFECV),
        *SCALING,
        *OTHERS,
        *(CSV, SMALL_FILES, STRINGS),
    )
}
