"""The table of jobs. To add one, write its peer, and list it here with distsel's call."""

from __future__ import annotations

import dataclasses
from functools import partial

from benchmarks import chain, linear, models, ours, peers, results, scaling, scripts, sources
from benchmarks.job import Check, Job
from benchmarks.ours import COMMAND, THREADS, WORKERS, Select, Table, interfaces, step
from benchmarks.runner import Contender
from benchmarks.workloads import SHAPES, Dataset

SIZES = ("tall", "wide", "small")
EVERYWHERE = (*SIZES, *SHAPES)
TALL_AND_SMALL = ("tall", "small")
ALL_BUT_WIDE = (*TALL_AND_SMALL, *SHAPES)
SCREEN_SPEEDUP = 3
GRAM = "Gram matrix script"
KEPT = Check(("kept",))


def _numbers(*fields: str, tolerance: float = 1e-9) -> Check:
    return Check(fields, lambda data: data.numeric, tolerance)


def _originals(data: Dataset) -> list[str]:
    """Copies are dropped before they are scored."""
    return [name for name in data.numeric if not name.startswith("copy_")]


def _score(metric: str, numeric: bool = False) -> dict[str, Contender]:
    return Table("score", "y", [metric], numeric).interfaces()


def _with_joblib(call: object, **more: object) -> tuple[Contender]:
    return (Contender("scikit-learn", call, models.joblib_pool, **more),)


def _script(call: object, name: str = "NumPy script") -> tuple[Contender]:
    return (Contender(name, call),)


def _library(name: str, call: object, on: tuple[str, ...] = TALL_AND_SMALL, **more: object) -> tuple[Contender]:
    return (Contender(name, call, only_on=on, **more),)


# The tables that describe and score

PROFILE = Job(
    "profile",
    EVERYWHERE,
    Table("profile").interfaces(),
    _script(scripts.profile),
    Check(("n_missing", "mean", "variance", "min", "max", "n_distinct", "top_share", "duplicate_of")),
    _library("Polars", peers.polars_profile, (*ALL_BUT_WIDE, "strings")),
)
CORRELATION = Job(
    "correlation",
    EVERYWHERE,
    Table("correlation").interfaces(),
    _script(linear.correlation, "float32 script"),
    Check(None, lambda data: [name for name in data.numeric if name not in data.gappy][:200]),
    _library("np.corrcoef", peers.numpy_correlation, ALL_BUT_WIDE),
)
AUC = Job(
    "score: auc",
    EVERYWHERE,
    _score("auc", numeric=True),
    _script(scripts.auc),
    _numbers("auc"),
    (
        *_library("SciPy", peers.scipy_auc),
        *_library("scikit-learn", peers.sklearn_auc, ("small",)),
        *_library("polars-ds", peers.polars_ds_auc, ("small",)),
    ),
)
MI = Job(
    "score: mi",
    EVERYWHERE,
    _score("mi"),
    _script(scripts.mutual_information),
    # Each side chooses its own bins, so only columns that need none can agree.
    Check(("mi_raw",), lambda data: data.text + data.flags),
    _library("scikit-learn", peers.sklearn_mi),
)
TEST = Job(
    "score: test",
    EVERYWHERE,
    _score("test"),
    _script(scripts.classical_test),
    # A flag can fairly be tested as a number or as a category.
    Check(("statistic",), lambda data: [name for name in data.features if name not in data.flags], 1e-6),
    _library("SciPy", peers.scipy_test),
)
REGRESSION = Job(
    "score: r, test, mse",
    SIZES,
    Table("score", "price", ["r", "test", "mse"], numeric=True).interfaces(),
    _script(scripts.regression),
    _numbers("r"),
    _library("SciPy", peers.scipy_regression),
)
TABLES = (
    *(PROFILE, CORRELATION, AUC, MI, TEST, REGRESSION),
    Job(
        "score: ks",
        TALL_AND_SMALL,
        _score("ks", numeric=True),
        _script(scripts.ks),
        _numbers("ks"),
        _library("SciPy", peers.scipy_ks),
    ),
    # These two read the same table of counts as mi, which is nearly all of that peer's time.
    Job("score: iv, dependence", TALL_AND_SMALL, Table("score", "y", ["iv", "dependence"]).interfaces(), MI.peers),
    Job("vif", TALL_AND_SMALL, Table("vif", numeric=True).interfaces(), CORRELATION.peers),
    Job(
        "score: mi_knn",
        ("neighbours",),
        Table("score", "price", ["mi_knn"]).interfaces(),
        _script(models.kraskov, "k-d tree script"),
        # scikit-learn adds a little noise, which moves a few points across a neighbourhood's edge.
        Check(("mi_knn",), tolerance=1e-4),
        _with_joblib(models.sklearn_mi_knn),
    ),
)

# Recipes and steps

SCREEN = Job(
    "screen",
    EVERYWHERE,
    ours.SCREEN.interfaces(),
    _script(partial(scripts.screen, target="y"), "one script"),
    Check(("auc", "n_missing", "kept"), _originals),
    parts=(PROFILE, CORRELATION, AUC, MI, TEST),
    every_interface=True,
    speedup=SCREEN_SPEEDUP,
)
AUTO = Select("auto", "y").interfaces()
FILTERS = [step("DropMissing", max_rate=0.5), step("DropLowVariance"), step("DropDuplicates")]
DERIVING = [step("MissingIndicators"), step("DateParts"), step("OneHot"), step("DropLowVariance")]
STEPS = (
    SCREEN,
    Job(
        "screen, numeric target",
        SIZES,
        Select("screen", "price").interfaces(),
        _script(partial(scripts.screen, target="price"), "one script"),
        Check(("effect_size", "n_missing", "kept"), _originals),
        parts=(PROFILE, CORRELATION, REGRESSION, MI),
        speedup=SCREEN_SPEEDUP,
    ),
    Job(
        "auto",
        ("tall",),
        AUTO,
        _script(models.lightgbm_on_the_sample, "LightGBM once, on 100,000 rows"),
        every_interface=True,
        floor=Contender("screen", ours.SCREEN.python),
        over_floor=4,
        most_gigabytes=1.5,
    ),
    Job("auto, ten times the rows", ("tall",), {THREADS: Contender(THREADS, chain.share)}, most_chain_share=0.1),
    Job("auto", ("small",), AUTO, (Contender("RFECV", models.rfecv_with_lightgbm, models.joblib_pool),)),
    Job(
        "DropMissing, DropLowVariance, DropDuplicates",
        EVERYWHERE,
        Select(FILTERS).interfaces(),
        _script(scripts.filters),
        KEPT,
        _library("Polars", peers.polars_filters, EVERYWHERE),
        floor=Contender("decoding", peers.decode),
        over_floor=1.6,
    ),
    Job(
        "DropIdentifiers, DropConstant, DropDates",
        ("raw",),
        Select([step("DropIdentifiers"), step("DropConstant"), step("DropDates")]).interfaces(),
        (Contender("Polars", peers.polars_unusable),),
        KEPT,
    ),
    Job(
        "MissingIndicators, DateParts, OneHot",
        ("raw",),
        Select(DERIVING).interfaces(),
        (Contender("Polars", peers.polars_derived),),
        Check(("variance",), peers.derived_names),
    ),
    Job("DropCorrelated", SIZES, Select([step("DropCorrelated")]).interfaces(), CORRELATION.peers),
    Job(
        "KeepSignificant, KeepBest",
        TALL_AND_SMALL,
        Select([step("KeepSignificant", metric="test"), step("KeepBest", metric="test", k=10)], "y").interfaces(),
        TEST.peers,
        TEST.check,
        TEST.libraries,
    ),
    Job(
        "DropCollinear",
        ("ames-sized",),
        Select([step("DropCollinear", max_vif=models.MAX_VIF)]).interfaces(),
        _script(linear.vif_elimination, "a loop over np.linalg.inv"),
        Check(("kept", "vif"), tolerance=1e-6),
        (Contender("statsmodels", models.statsmodels_vif),),
    ),
    Job(
        "MRMR",
        TALL_AND_SMALL,
        Select([step("MRMR", k=models.MRMR_PICKS)], "price", numeric=True).interfaces(),
        _script(linear.mrmr, GRAM),
        # Once the signal is used up, the picks are noise divided by noise, which each library floors in its own way.
        Check(("kept",), models.strongest_signals),
        (
            *_library("mrmrs", models.mrmrs_mrmr),
            *_library("mrmr-selection", models.mrmr_selection, ("small",), setup=models.joblib_pool),
        ),
    ),
    Job(
        "Lasso",
        TALL_AND_SMALL,
        Select([step("Lasso")], "price", numeric=True).interfaces(),
        _script(linear.lasso, GRAM),
        # Each side draws its own folds, so the penalties can be a few steps apart.
        Check(("coefficient",), models.strongest_signals, 5e-2),
        _library("scikit-learn", models.sklearn_lasso),
        memory_share=0.2,
    ),
)

# Fits of estimators


def _search(name: str, target: str = "price", **fields: object) -> dict[str, Contender]:
    return Select([step(name, **fields)], target, options={"cv": "fold"}).interfaces()


SEARCH = ("search",)
FITS = (
    Job(
        "permutation_importance",
        ("forest",),
        interfaces(models.permutation, prepare=models.fitted_forest),
        _with_joblib(models.sklearn_permutation, prepare=models.fitted_forest),
        Check(("importance_mean",), tolerance=1e-2),  # each side draws its own shuffles
    ),
    Job(
        "Sequential, least squares",
        ("linear",),
        _search("Sequential", estimator=models.LINE, k=10),
        _script(partial(linear.sequential, 10), GRAM),
        KEPT,
        # With fits this short, handing them to other processes costs more than it saves.
        (Contender("scikit-learn", partial(models.sklearn_sequential, models.LINE, 10, n_jobs=None)),),
    ),
    Job(
        "Lasso, classes",
        ("linear",),
        _search("Lasso", "y"),
        _with_joblib(models.sklearn_logistic_lasso),
        Check(("coefficient",), tolerance=1e-2),
    ),
    Job(
        "Sequential, a tree",
        SEARCH,
        _search("Sequential", estimator=models.TREE, k=5),
        _with_joblib(partial(models.sklearn_sequential, models.TREE, 5)),
        KEPT,
    ),
    Job(
        "Recursive",
        SEARCH,
        _search("Recursive", estimator=models.FOREST, rule="best"),
        _with_joblib(models.sklearn_rfecv),
        KEPT,
    ),
    Job(
        "Permutation",
        SEARCH,
        _search("Permutation", estimator=models.FOREST, k=5),
        _with_joblib(models.sklearn_permutation_by_fold),
        Check(("importance_mean",), tolerance=1e-2),
    ),
    Job(
        "FromModel",
        SEARCH,
        _search("FromModel", estimator=models.FOREST),
        _with_joblib(models.sklearn_from_model),
        KEPT,
    ),
    Job(
        "KeepBest, a tree on each column",
        SEARCH,
        _search("KeepBest", metric="model_score", estimator=models.TREE, k=5),
        _with_joblib(models.sklearn_model_scores),
        Check(("model_score",), tolerance=1e-3),
    ),
    Job(
        "compare",
        SEARCH,
        interfaces(models.compare),
        _with_joblib(models.sklearn_compare),
        Check(("score",), lambda _: ["few", "all"], 1e-3),
    ),
    Job(
        "Selector, in memory",
        ("linear",),
        interfaces(models.selector, prepare=models.in_memory),
        (Contender("scikit-learn", models.sklearn_selector, prepare=models.in_memory),),
        KEPT,
    ),
)

# Results, sources, scaling and starting up


def _alone(name: str, interface: str, call: object, most_seconds: float | None = None, **more: object) -> Job:
    return Job(name, ("small",), {interface: Contender(interface, call, **more)}, most_seconds=most_seconds)


ON_WORKERS = {WORKERS: SCREEN.ours[WORKERS]}
SAME_VERDICTS = Check(("kept", "auc"))
SMALL_WORKERS = partial(ours.workers, 2, 10**9)
SLID_WINDOW = interfaces(scaling.slid_window, prepare=scaling.last_night)
OTHERS = (
    Job(
        "apply",
        SIZES,
        interfaces(results.apply, results.apply_command, prepare=results.saved_choice),
        (Contender("Polars", results.polars_apply),),
        Check(("rows",)),
    ),
    Job("dry_run", SIZES, interfaces(results.dry_run, results.dry_run_command)),
    Job(
        "load, diff",
        SIZES,
        {
            THREADS: Contender(THREADS, results.diff, prepare=results.saved_screen),
            COMMAND: Contender(COMMAND, results.diff_command, warm_ups=0, shares_process=True),
        },
    ),
    Job("load, save", SIZES, {THREADS: Contender(THREADS, results.save, prepare=results.saved_screen)}),
    Job(
        "screen, two workers against one",
        ("tall",),
        ON_WORKERS,
        check=SAME_VERDICTS,
        floor=Contender("one worker", ours.SCREEN.python, partial(ours.workers, 1)),
        over_floor=1 / 1.7,
    ),
    Job("screen, workers against threads", ("tall",), ON_WORKERS, floor=SCREEN.ours[THREADS], over_floor=1.3),
    Job(
        "screen, ten times the rows on 1 GB workers",
        ("tall",),
        {WORKERS: Contender(WORKERS, scaling.longer, SMALL_WORKERS)},
        floor=Contender("the same on tall", ours.SCREEN.python, SMALL_WORKERS),
        over_floor=12,
    ),
    Job(
        "screen, from the cache",
        ("tall",),
        {THREADS: Contender(THREADS, scaling.rerun, prepare=scaling.rerun)},
        check=SAME_VERDICTS,
        floor=Contender("the first run", scaling.first_run),
        over_floor=0.1,
    ),
    Job(
        "screen, with weights",
        ("tall",),
        interfaces(scaling.weighted),
        every_interface=True,
        floor=dataclasses.replace(SCREEN.ours[THREADS], name="without"),
        over_floor=2.5,
    ),
    Job(
        "screen, the window slid by one file",
        ("nightly",),
        SLID_WINDOW,
        check=SAME_VERDICTS,
        floor=Contender("a fresh run with no cache", scaling.fresh_window),
        over_floor=0.1,
        most_cache_share=0.1,
    ),
    Job(
        "the same, against the first night",
        ("nightly",),
        SLID_WINDOW,
        check=SAME_VERDICTS,
        floor=Contender("a fresh run that fills the cache", scaling.first_night),
        over_floor=0.1,
    ),
    Job(
        "screen",
        ("very-wide",),
        {THREADS: SCREEN.ours[THREADS]},
        (Contender("the float32 product alone", scaling.full_product),),
        speedup=SCREEN_SPEEDUP,
        most_gigabytes=4,
    ),
    Job(
        "screen",
        ("csv",),
        interfaces(sources.screen_csv, sources.screen_csv_command, prepare=sources.as_csv),
        check=SAME_VERDICTS,
        floor=Contender("parsing, then Parquet", sources.parse_then_screen, prepare=sources.as_csv),
        over_floor=1.5,
    ),
    Job(
        "screen",
        ("small-files",),
        SCREEN.ours,
        check=SAME_VERDICTS,
        floor=Contender("the allowance", sources.decode_then_screen_twice, prepare=sources.as_large_files),
    ),
    Job(
        "screen, on 1 GB workers",
        ("strings",),
        {WORKERS: Contender(WORKERS, sources.screen_with_no_worker_lost, SMALL_WORKERS)},
        check=Check(("n_distinct",), lambda data: data.text, 2e-2),  # a column too large to sort has a sketch
        libraries=PROFILE.libraries,
        speedup=SCREEN_SPEEDUP,
    ),
    Job("profile", ("strings",), PROFILE.ours, check=PROFILE.check, libraries=PROFILE.libraries),
    Job("screen, warm", ("small",), {THREADS: SCREEN.ours[THREADS]}, most_seconds=0.1),
    _alone("screen, saved with its report", COMMAND, partial(ours.SCREEN.command, saving=True), 3, warm_ups=1),
    _alone("demo", COMMAND, scaling.demo, warm_ups=0),
    _alone("import", COMMAND, scaling.bare_import, 0.3),
    _alone("--help", COMMAND, scaling.usage, 0.3),
    _alone("compilation", COMMAND, scaling.compilation, 15, warm_ups=0),
)

JOBS = (*STEPS, *TABLES, *FITS, *OTHERS)
