"""One dataset under study: it computes what it is asked for, once, and remembers it."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dask.delayed import Delayed

from ..data.candidates import candidates_of, catalog_of
from ..data.context import Plan
from ..data.derived import Derived
from ..data.inputs import Inputs
from ..data.naming import columns_to_read, resolved
from ..data.places import Place
from ..data.reading import blocks_of
from ..data.retyping import survey_types, with_rules, with_types
from ..data.sources.base import Source
from ..data.sources.opening import open_source
from ..data.sources.staging import Workspace
from ..data.targets import Target
from ..data.text.cells import Rule
from ..errors import DistselError, few
from ..options import Options
from ..stats.column import NUMBERS, Kind
from ..stats.findings import Findings
from ..stats.linear.gram import Gram
from .cache import Cache, cache_root
from .close_pairs import CloseProducts, Pairs
from .executor.runner import Runner, open_runner
from .executor.workspace import TemporaryWorkspace, sweep_scratch
from .fits import Models, check_sample, drawn
from .forecast import DryRunner, assumed
from .gram import LINEAR_STATISTICS, encoding_of, gram
from .scan import WHOLE_COLUMN_BYTES, Found, findings_folder, summarise
from .survey import survey

PAIRS_KEPT_UP_TO = 1000  # columns


def as_table(rows: Mapping[str, Findings]) -> pd.DataFrame:
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="feature", dtype=str))


def _open_validation(source: Source, options: Options, workspace: Workspace) -> Source | None:
    """It needs the features and the target, and no column that only shapes folds."""
    if options.validation is None:
        return None
    unused = {*source.index_columns, options.groups, options.time}
    used = [name for name in columns_to_read(options, source.fields) if name not in unused]
    return open_source(
        options.validation, replace(options, columns=used, exclude=(), groups=None, time=None), workspace, {}
    )


class Study:
    def __init__(
        self,
        data: Any,
        options: Options,
        runner: Runner,
        workspace: Workspace,
        inputs: Inputs,
        cache: Place | None,
        dry: bool,
        known: Mapping[str, Rule] | None = None,
    ) -> None:
        """`known` says how text was read while selecting, and takes the place of a survey of its types."""
        self.inputs = inputs
        self.warnings: list[str] = []
        self.topics: set[str] = set()  # of the warnings, so that one cause is not reported in several ways
        self.source = open_source(data, options, workspace, known or {})
        self.options = options = resolved(options, self.source.fields)
        validation = _open_validation(self.source, options, workspace)
        self.candidates = candidates_of(self.source, options)
        sources = [self.source, *filter(None, [validation])]
        if cache and not dry and all(source.lasting for source in sources):
            fingerprints = [source.fingerprint for source in sources]
            runner = replace(runner, cache=Cache.of(cache, options, inputs, fingerprints, self.source.fields))
        if known is not None:
            self.source = with_rules(self.source, known)
        elif not dry:
            self.source, validation = self._retyped(runner, workspace, validation)
        if self.source.assumed.get("total_rows_dropped"):
            self.warn("A last row that starts with Total was taken for a row of sums, and left out.")
        catalog = catalog_of(self.source, validation, self.candidates, options)
        plan, blocks = Plan(catalog, runner.read_bytes, options.random_state), blocks_of(self.source)
        self.held_out = blocks_of(validation, held_out=True) if validation and not dry else []
        if dry:
            runner = DryRunner(runner.client, runner.threads, runner.thread_bytes, False, runner.timeout)
            self.plan, self.blocks = assumed(plan, blocks, options)
        else:
            self.plan, self.blocks, self.held_out = survey(runner, plan, blocks, self.held_out, options)
        self.runner = runner
        self.n_rows = sum(block.n_rows for block in self.blocks)
        self.sampled_rows = 0  # in the sample that was last asked for
        self._found: Found = {}
        self._cached: Found = {}  # what earlier runs found; it counts as known only once this run asks for it
        self._loaded: Cache | None = None
        self._gram: tuple[list[str], bool, Gram] | None = None
        self._models: Models | None = None

    def _retyped(self, runner: Runner, workspace: Workspace, validation: Source | None) -> tuple[Source, Source | None]:
        names = columns_to_read(self.options, self.source.fields)
        survey_of = partial(survey_types, options=self.options, mapper=workspace.map)
        types = runner.cached(["types", names], partial(survey_of, self.source, names))
        if validation:
            numbers = [name for name in names if name in validation.fields and not self.source.fields[name].is_text]
            held_out = runner.cached(["held-out types", numbers], partial(survey_of, validation, numbers))
            validation = with_types(validation, held_out | types, self.options)
        if amounts := [name for name in types if self.source.fields[name].is_text]:
            self.warn(f"Numbers stored as text were read as numbers: {few(amounts)}. Name any codes in categorical.")
        return with_types(self.source, types, self.options), validation

    @property
    def target(self) -> Target:
        return self.require_target()

    def require_target(self) -> Target:
        if self.plan.target is None:
            raise DistselError("This needs a target; name the column to predict with target= (--target).")
        return self.plan.target

    def kind(self, name: str) -> Kind:
        return self.plan.catalog.fields[name].kind

    def supported(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if self.kind(name) != "unsupported"]

    def numbers(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if self.kind(name) in NUMBERS]

    def warn(self, message: str, topic: str = "") -> None:
        self.topics.add(topic)
        if message not in self.warnings:
            self.warnings.append(message)

    @property
    def _sortable(self) -> bool:
        fits = self.n_rows * WHOLE_COLUMN_BYTES <= self.runner.thread_bytes
        return fits and self.n_rows <= self.options.exact_rows

    def _load_cached(self) -> None:
        cache = self.runner.cache
        if cache is None or cache is self._loaded:
            return
        for entry in cache.below(findings_folder(self._sortable)).values():
            for name, found in entry.items():
                self._cached.setdefault(name, {}).update(found)
        self._loaded = cache

    def prepare(self, wanted: Mapping[str, Collection[str]]) -> None:
        """Compute whichever of these statistics, by column, are not known yet, in one reading."""
        self._load_cached()
        lacking = {}
        for name in self.supported(list(wanted)):
            found, cached = self._found.setdefault(name, {}), self._cached.get(name, {})
            asked = {"counts", *wanted[name]}
            found.update({each: cached[each] for each in asked & cached.keys()})
            if statistics := sorted(asked - found.keys()):
                lacking[name] = statistics
        if lacking:
            blocks = [*self.blocks, *self.held_out]
            for name, found in summarise(self.runner, self.plan, blocks, lacking, self._sortable).items():
                self._found[name].update(found)
        if self.n_rows <= self.options.exact_rows and not self._sortable and not self.exact:
            self.warn(
                f"Rank statistics come from bins, because sorting {self.n_rows:,} rows does not fit in a worker's "
                "memory; raise memory_limit to make them exact."
            )

    def findings(self, names: Sequence[str], statistics: Collection[str]) -> dict[str, Findings]:
        """For each name, the outputs of these statistics and of "counts"."""
        self.prepare(dict.fromkeys(names, statistics))
        return self.known(names, ["counts", *statistics])

    def known(self, names: Sequence[str], statistics: Collection[str]) -> dict[str, Findings]:
        """As `findings`, but reading nothing: what has not been computed is left out."""
        found = ((name, self._found.get(name, {})) for name in names)
        return {name: dict(pair for each in statistics for pair in own.get(each, {}).items()) for name, own in found}

    def statistics(self, names: Sequence[str], statistics: Collection[str]) -> pd.DataFrame:
        """`findings` as a table."""
        return as_table(self.findings(names, statistics))

    def finding(self, name: str, statistic: str) -> Findings:
        self.prepare({name: [statistic]})
        return self._found[name][statistic]

    @property
    def exact(self) -> bool:
        return not any("_binned" in outputs for found in self._found.values() for outputs in found.values())

    def products(self, names: Sequence[str]) -> CloseProducts:
        return CloseProducts(self.runner, self.plan, self.blocks, names)

    def correlation(self, names: Sequence[str]) -> np.ndarray:
        return self.runner.cached(["matrix", names], self.products(names).matrix)

    def close_pairs(self, names: Sequence[str], threshold: float) -> Pairs:
        """The pairs of these columns, by position, with |r| above the threshold."""
        numbers = self.numbers([*self.candidates, *self.plan.catalog.derived])
        if self.runner.cache and len(numbers) <= PAIRS_KEPT_UP_TO:  # every pair, so that any threshold can reuse them
            pairs = self.runner.cached(["pairs", numbers], lambda: self.products(numbers).pairs_above(0, np.zeros(0)))
            return pairs.among(pd.Index(names).get_indexer(numbers), threshold)
        squares = np.array([found["_squares"] for found in self.findings(names, ["moments"]).values()])
        return self.runner.cached(
            ["pairs", names, threshold], lambda: self.products(names).pairs_above(threshold, squares)
        )

    def gram(self, names: Sequence[str], by_fold: bool) -> Gram:
        """The co-moments of these columns. One pass serves this step and all later ones, as columns only go."""
        if self._gram is None or by_fold > self._gram[1] or not _among(names, self._gram[0]):
            by_fold = by_fold or "by fold" in self._found.get(names[0], {})
            found = self.findings(names, LINEAR_STATISTICS)
            encodings = [encoding_of(found[name], self.n_rows, self.kind(name) == "categorical") for name in names]
            compute = partial(gram, self.runner, self.plan, [*self.blocks, *self.held_out], names, encodings, by_fold)
            self._gram = list(names), by_fold, self.runner.cached(["gram", names, by_fold, encodings], compute)
        known, _, whole = self._gram
        return whole if len(known) == len(names) else whole.only(pd.Index(known).get_indexer(names))

    def sample(self, names: Sequence[str], size: int, for_fitted_model: bool = False) -> Delayed:
        return drawn(self.runner, self.plan, (self.blocks, self.held_out), names, size, for_fitted_model)

    def models(self, names: Sequence[str], for_fitted_model: bool = False) -> Models:
        """Fits on a sample that holds at least these columns, in this order."""
        if self._models is None or for_fitted_model or not _among(names, self._models.names):
            size = self.options.max_rows
            n_rows = min(size, int(self.target.counts.sum()))
            check_sample(self.runner, n_rows, len(names))
            self._models = Models(self.runner, self.plan, self.sample(names, size, for_fitted_model), names, n_rows)
        self.sampled_rows = self._models.n_rows
        return self._models

    def derive(self, name: str, column: Derived) -> str:
        """Add a column, under a name that no other has."""
        catalog = self.plan.catalog
        while name in catalog.fields and catalog.derived.get(name) != column:
            name += "_"
        self.add(name, column)
        return name

    def add(self, name: str, column: Derived) -> None:
        catalog = self.plan.catalog
        fields, derived = catalog.fields | {name: column.field}, catalog.derived | {name: column}
        self.plan = replace(self.plan, catalog=replace(catalog, fields=fields, derived=derived))
        if self.runner.cache:
            self.runner = replace(self.runner, cache=self.runner.cache.with_column(name, column))


def _among(names: Sequence[str], known: Sequence[str]) -> bool:
    wanted = set(names)
    return [name for name in known if name in wanted] == list(names)


@contextlib.contextmanager
def open_study(
    data: Any, options: Options, dry: bool = False, known: Mapping[str, Rule] | None = None
) -> Iterator[Study]:
    inputs = Inputs.of([data, options.validation], options.storage_options)
    cache = cache_root(options, inputs)
    if not dry:
        sweep_scratch(cache)
    with (
        open_runner(data, options) as runner,
        contextlib.closing(TemporaryWorkspace(runner, cache, dry)) as workspace,
    ):
        study = Study(data, options, runner, workspace, inputs, cache, dry, known)
        yield study
        if study.runner.cache:  # the passes' own results are kept by now
            study.runner.cache.below("partial").clear()
