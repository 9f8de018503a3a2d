"""Writes a result's files and reads them back."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import fsspec

from ..data.failures import reading, writing
from ..errors import require
from ..redact import secrets_in, without_secrets
from .publishing import publish_locally

MANIFEST = "selection.json"


def check_writable(folder: str, storage_options: Mapping[str, Any] | None) -> None:
    """Fail before the work, not after it."""
    with writing(folder, storage_options=storage_options):
        system, path = fsspec.core.url_to_fs(folder, **storage_options or {})
        while path and not system.exists(path):
            path = os.path.dirname(path)
        local = "file" in system.protocol
        require(
            not local or (os.path.isdir(path) and os.access(path, os.W_OK)),
            f"Cannot write to {folder}, as {path} is not a writable folder; choose another.",
        )


def publish(files: Mapping[str, bytes], folder: str, storage_options: Mapping[str, Any] | None) -> None:
    with writing(folder, storage_options=storage_options):
        system, path = fsspec.core.url_to_fs(folder, **storage_options or {})
        if "file" in system.protocol:
            publish_locally(files, Path(path))
            return
        for name, content in files.items():  # each object appears whole, and the manifest, which is last, stands alone
            system.pipe_file(f"{path}/{name}", content)


def read_manifest(folder: str, storage_options: Mapping[str, Any] | None) -> tuple[bytes, str]:
    """The manifest's content, and its name for messages."""
    location = folder if folder.endswith(MANIFEST) else f"{folder.rstrip('/')}/{MANIFEST}"
    shown = without_secrets(location)
    with reading(
        shown, "give the folder that select wrote with --out or save()", secrets_in(location, storage_options or {})
    ):
        system, path = fsspec.core.url_to_fs(location, **storage_options or {})
        return system.cat_file(path), shown
