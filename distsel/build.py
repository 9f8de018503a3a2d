"""Tells apart two builds that carry one version number."""

from __future__ import annotations

import functools
import hashlib
from pathlib import Path

PACKAGE = Path(__file__).parent


@functools.cache
def code_digest() -> str:
    """The same on every system, whatever its line ends."""
    sources = sorted(PACKAGE.rglob("*.py"), key=Path.as_posix)
    return hashlib.sha256(b"".join(path.read_bytes().replace(b"\r\n", b"\n") for path in sources)).hexdigest()[:12]
