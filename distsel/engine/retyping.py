"""The look at text and wide decimals that says whether they must be read as another type."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ..data import retyping
from ..data.blocks import FileRows, pieces_by_file
from ..data.sources.base import Piece, Source
from ..data.text.cells import Rule
from ..options import Options
from .executor.graph import task
from .executor.runner import Runner
from .file_cache import OTHER_COLUMNS, FileCache, Tally

LABEL = "Surveying types"


def _look(call: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    return call()


def _look_once(
    call: partial[dict[str, Any]], file: FileRows, files: FileCache, names: Sequence[str]
) -> tuple[dict[str, Any], Tally]:
    tally = Tally()
    found = files.cached(
        file, call.func.__name__, {}, call, tally, lambda old: None if old.keys() >= set(names) else OTHER_COLUMNS
    )
    return found, tally


class TypeSurvey:
    def __init__(self, source: Source, options: Options, runner: Runner, files: FileCache | None, tally: Tally) -> None:
        self._source = source
        self._options = options
        self._runner = runner
        self._files = files
        self._tally = tally
        in_place = len(source.fragments) > 1 and all(fragment.version for fragment in source.fragments)
        self._units = pieces_by_file(source) if in_place else [[piece] for piece in source.pieces]

    def _each(
        self, function: Callable[..., dict[str, Any]], units: Sequence[Sequence[Piece]], columns: dict[str, Any]
    ) -> list[dict[str, Any]]:
        calls = [partial(function, [piece.projected(columns) for piece in unit], columns) for unit in units]
        if self._files is None:
            return self._runner.run(LABEL, [task(_look, call=call) for call in calls])
        tasks = [
            task(_look_once, call=call, file=FileRows(fragment), files=self._files, names=list(columns))
            for call, fragment in zip(calls, self._source.fragments)
        ]
        results = self._runner.run(LABEL, tasks)
        for _, tally in results:
            self._tally.add(tally)
        return [found for found, _ in results]

    def run(self, names: Sequence[str]) -> dict[str, str]:
        """As `retyping.decide_types`. The first, middle and last files decide which columns are looked at in full."""
        fields = retyping.doubtful_fields(self._source, names, self._options)
        if not fields:
            return {}
        places = sorted({0, len(self._units) // 2, len(self._units) - 1})
        if self._files:  # any file may be among the three on a later night
            heads = list(map(self._each(retyping.first_values, self._units, fields).__getitem__, places))
        else:
            heads = self._each(retyping.first_values, [self._units[place][:1] for place in places], fields)
        rules = {
            name: Rule(decimal=".", missing=self._options.missing_words(name))
            for name, field in fields.items()
            if retyping.is_suspect(field, [head[name] for head in heads])
        }
        examined = self._each(retyping.examine, self._units, rules) if rules else []
        runs = {name: [evidence for unit in examined for evidence in unit[name]] for name in rules}
        return retyping.decide_types(fields, runs, rules)
