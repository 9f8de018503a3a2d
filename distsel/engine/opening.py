"""Opens a dataset: its source, its runner and its caches."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ..build import code_digest
from ..data.blocks import blocks_of
from ..data.candidates import candidates_of, catalog_of
from ..data.context import RowContext
from ..data.filter import Where
from ..data.inputs import Inputs
from ..data.naming import columns_to_read, resolved
from ..data.places import Place
from ..data.reading import Catalog
from ..data.retyping import with_rules, with_types
from ..data.sources.base import FEWEST_RUNS, Source
from ..data.sources.opening import NO_MATCH, open_source
from ..data.sources.staging import Workspace
from ..data.splitter import with_fold_column
from ..data.text.cells import Rule
from ..errors import few, require
from ..options import Options
from ..stats.setting import Setting
from .cache import Cache, cache_root, definitions, digest, expire
from .dataset import Dataset
from .executor.runner import Runner, open_runner
from .executor.sizing import TASKS_PER_THREAD
from .executor.workspace import TemporaryWorkspace, sweep_scratch
from .file_cache import EXACT, FileCache, Tally, column_keys
from .retyping import TypeSurvey
from .survey import survey

log = logging.getLogger("distsel")
# The keywords that every state depends on, and those that only results on the whole dataset do.
SHAPE_STATES = (
    "target",
    "missing",
    "categorical",
    "task",
    "positive",
    "weights",
    "cv",
    "groups",
    "time",
    "random_state",
)
SHAPE_RESULTS = ("where", "max_rows", "exact_rows")


def _open_validation(source: Source, options: Options, workspace: Workspace) -> Source | None:
    """It needs the features, the target and the weights, any queries, and no column that only shapes folds."""
    if options.validation is None:
        return None
    unused = {*source.index_columns, options.groups, options.time}
    used = [name for name in columns_to_read(options, source.fields) if name not in unused]
    options = replace(options, columns=used, exclude=(), feature_groups=None, groups=options.queries, time=None)
    return open_source(options.validation, options, workspace, {})


def _why_not_by_file(source: Source, options: Options) -> str | None:
    if not all(fragment.version for fragment in source.fragments):
        return "only Parquet files are cached one by one"
    if len(source.fragments) < 2:
        return "the data is one file"
    if source.n_rows <= options.exact_rows:
        return EXACT
    return None


def _say_what_changed(root: Place, inputs: Inputs, source: Source, options: Options, states: dict[str, str]) -> None:
    """Beside the last run on this data, where a change empties the whole cache."""
    memo = Cache.of(root, inputs, "runs").below("runs")
    last = memo.get(source.name)
    if last != [states, source.fingerprint]:
        memo.put(source.name, [states, source.fingerprint])
    if last is None:
        return
    if changed := [name for name in states if last[0].get(name) != states[name]]:
        log.warning("The cache may not serve this run, because these differ from the last: %s.", ", ".join(changed))
    elif last[1] != source.fingerprint and (reason := _why_not_by_file(source, options)):
        log.warning("Every file is read again, because some have changed and %s.", reason)


def _caches(root: Place, inputs: Inputs, sources: list[Source], options: Options) -> tuple[Cache, FileCache | None]:
    source = sources[0]
    states = {"distsel's version": code_digest()} | {name: digest(getattr(options, name)) for name in SHAPE_STATES}
    _say_what_changed(root, inputs, source, options, states)
    results = [getattr(options, name) for name in SHAPE_RESULTS]
    whole = Cache.of(
        root, inputs, [states, results, [each.fingerprint for each in sources], definitions(source.fields)]
    )
    if _why_not_by_file(source, options):
        return whole, None
    where = digest(Where.parse(options.where).within_files(source.partitions))
    return whole, FileCache(Cache.of(root, inputs, states).below("files"), where)


def _retyped(
    source: Source, validation: Source | None, options: Options, runner: Runner, files: FileCache | None, tally: Tally
) -> tuple[Source, Source | None, list[str]]:
    """Both sources with their types mended, and the text columns that became numbers."""
    names = columns_to_read(options, source.fields)
    types = runner.cached(["types", names], partial(TypeSurvey(source, options, runner, files, tally).run, names))
    if validation:
        numbers = [name for name in names if name in validation.fields and not source.fields[name].is_text]
        own = TypeSurvey(validation, options, runner, None, tally)
        validation = with_types(
            validation, runner.cached(["held-out types", numbers], partial(own.run, numbers)) | types, options
        )
    return with_types(source, types, options), validation, [name for name in types if source.fields[name].is_text]


def _cut(source: Source, catalog: Catalog, n_runs: int) -> Source:
    """Without the row groups that `where` rules out, now that the columns' types are settled."""
    if source.cut is None or (n_runs == FEWEST_RUNS and not catalog.where.columns):
        return source
    pieces, fragments = source.cut(partial(catalog.where.may_match, fields=catalog.fields), n_runs)
    return replace(source, pieces=pieces, fragments=fragments)


@contextlib.contextmanager
def open_unsurveyed(
    data: Any, options: Options, dry: bool = False, known: Mapping[str, Rule] | None = None
) -> Iterator[Dataset]:
    """`known` says how text was read while selecting, and takes the place of a survey of its types. A cache then
    serves only for temporary files.

    If `dry`, nothing is decoded or written.
    """
    if options.has_splitter:
        data, options = with_fold_column(data, options)
    inputs = Inputs.of([data, options.validation], options.storage_options)
    root = cache_root(options, inputs)
    if not dry:
        sweep_scratch(root)
    with open_runner(data, options) as runner, contextlib.closing(TemporaryWorkspace(runner, root, dry)) as workspace:
        source = open_source(data, options, workspace, known or {})
        options = resolved(options, source.fields)
        validation = _open_validation(source, options, workspace)
        candidates = candidates_of(source, options)
        sources = [source, *filter(None, [validation])]
        files, tally, warnings = None, Tally(), []
        if root and not dry and known is None and all(each.lasting for each in sources):
            whole, files = _caches(root, inputs, sources, options)
            runner = replace(runner, cache=whole)
        if known is not None:
            source = with_rules(source, known)
        elif not dry:
            source, validation, amounts = _retyped(source, validation, options, runner, files, tally)
            if amounts:
                warnings.append(
                    f"Numbers stored as text were read as numbers: {few(amounts)}. Name any codes in categorical."
                )
        if source.assumed.get("total_rows_dropped"):
            warnings.append("A last row that starts with Total was taken for a row of sums, and left out.")
        catalog = catalog_of(source, validation, candidates, options)
        context = RowContext(
            catalog, runner.read_bytes, setting=Setting(seed=options.random_state), ahead_bytes=runner.ahead_bytes
        )
        # A ranking pairs the rows that are read together, so there the workers must have no say.
        n_runs = FEWEST_RUNS if options.queries else max(FEWEST_RUNS, TASKS_PER_THREAD * runner.threads)
        source = _cut(source, catalog, n_runs)
        require(source.pieces, NO_MATCH)
        if files:  # a value can meet a condition in one type and fail it in another
            compared = catalog.where.within_files(source.partitions).columns
            files = replace(files, where=digest([files.where, column_keys(context, compared)]))
        blocks = blocks_of(source, n_runs, by_file=files is not None)
        held_out = blocks_of(_cut(validation, catalog, n_runs), n_runs, held_out=True) if validation else []
        require(held_out or not validation, "No row of the validation data matches where; loosen its conditions.")
        yield Dataset(
            source, options, candidates, inputs, runner, context, blocks, held_out, files, tally, tuple(warnings)
        )
        if runner.cache and root:
            runner.cache.below("partial").clear()  # the passes' own results are cached by now
            expire(root)


@contextlib.contextmanager
def open_dataset(data: Any, options: Options, known: Mapping[str, Rule] | None = None) -> Iterator[Dataset]:
    with open_unsurveyed(data, options, known=known) as dataset:
        yield survey(dataset)
