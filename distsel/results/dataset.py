"""The folder that `apply` writes: Parquet parts in order, and `_SUCCESS` while they are one job's, whole."""

from __future__ import annotations

import contextlib
import io
import os
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow.parquet as pq

from ..data.inputs import is_hidden
from ..data.places import Place
from ..data.signing import is_signed, signed_writer
from ..engine.write import part_name
from ..errors import few, require
from .publishing import TEMPORARY, Output, PartlyReplacedError
from .storage import MANIFEST

SUCCESS = "_SUCCESS"
PART = re.compile(r"part-(\d{6,})(-[0-9a-f]{8})?\.parquet")


def _role(name: str) -> str | None:
    """What a part of this name is signed with, which leaves out any tag."""
    match = PART.fullmatch(name)
    return part_name(int(match[1])) if match else None


def _is_own(file: Place) -> bool:
    if file.is_link():
        return False
    if file.name == SUCCESS:
        return not file.system.size(file.path)
    role = _role(file.name)
    return role is not None and is_signed(file, role)


def _is_dataset(file: Place) -> bool:
    """Whether a reader of the folder would take this for Parquet rows, or for a folder of them."""
    if file.name.lower().endswith(".parquet") or file.name == SUCCESS:
        return True
    if not file.system.isfile(file.path):
        return file.local and os.path.isdir(file.path) and not is_hidden(file.name)
    return bool(file.system.size(file.path)) and file.system.cat_file(file.path, start=0, end=4) == b"PAR1"


@dataclass(frozen=True)
class DatasetFolder(Output):
    overwrite: bool

    swapped_with_strangers = True  # no part stands alone

    def is_own_name(self, name: str) -> bool:
        return name == SUCCESS or _role(name) is not None

    def earlier(self) -> list[str]:
        folder = self.folder
        present = [name for name in folder.files() if not name.startswith(TEMPORARY)]
        self.inputs.check_apart(folder, [part_name(0), *present])
        require(MANIFEST not in present, f"{folder} holds a saved result; choose another folder.")
        require(
            self.overwrite or not present,
            f"{folder} is not empty; choose another folder, or pass overwrite=True (--overwrite).",
        )
        named = list(filter(self.is_own_name, present))
        own = [name for name, proved in zip(named, folder.map(_is_own, named)) if proved]
        others = [name for name in sorted(set(present) - set(own)) if not any(map(is_hidden, name.split("/")[:-1]))]
        foreign = [name for name, rows in zip(others, folder.map(_is_dataset, others)) if rows]
        require(
            not foreign,
            f"{folder} holds files that apply did not write, or cannot tell that it wrote ({few(foreign, 3)}); "
            "remove them yourself, or choose another folder.",
        )
        return own

    def replace_files(
        self, draft: Place, names: Sequence[str], earlier: Sequence[str], stop_if_asked: Callable[[], None]
    ) -> None:
        """Add the new parts beside the old, and only then remove those, so that undoing never needs a copy."""
        tag = uuid.uuid4().hex[:8]
        old = [name for name in earlier if name != SUCCESS]
        taken = set(old)
        added = []
        try:
            if SUCCESS in earlier:
                (self.folder / SUCCESS).remove()
            for name in filter(_role, names):
                stop_if_asked()
                added.append(name.replace(".", f"-{tag}.") if name in taken else name)
                (draft / name).put_at(self.folder / added[-1])
        except BaseException:
            with self._or_partly_replaced():
                self.folder.map(Place.remove, added)
                if SUCCESS in earlier:
                    self._mark_whole(draft)
            raise
        try:
            self._finish(draft, old, added[0])
        except BaseException as error:  # some old parts may be gone, so the only way is forward
            with self._or_partly_replaced():
                self._finish(draft, old, added[0], emptying=not draft.local)
            if not isinstance(error, Exception):
                raise

    def _finish(self, draft: Place, old: Sequence[str], model: str, emptying: bool = False) -> None:
        """With `emptying`, a part that cannot be deleted is replaced by one with `model`'s columns and no rows."""

        def retire(part: Place) -> None:
            try:
                part.remove()
            except Exception:
                if not emptying:
                    raise
                part.write(_without_rows(self.folder / model, str(_role(part.name))))

        self.folder.map(retire, old)
        self._mark_whole(draft)

    def _mark_whole(self, draft: Place) -> None:
        marker = self.folder / SUCCESS
        if not marker.local:
            marker.write(b"")
        elif not marker.exists():
            (draft / SUCCESS).put_at(marker)

    @contextlib.contextmanager
    def _or_partly_replaced(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            raise PartlyReplacedError(
                f"Writing to {self.folder} failed midway, and until it has a {SUCCESS} its parts may be from two "
                "runs; run apply again with overwrite=True (--overwrite)."
            ) from None


def _without_rows(model: Place, role: str) -> bytes:
    with model.system.open(model.path, "rb") as stream:
        schema = pq.read_schema(stream)
    content = io.BytesIO()
    with signed_writer(content, schema, role):
        pass
    return content.getvalue()
