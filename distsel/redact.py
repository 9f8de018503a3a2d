"""Makes text safe to show: no credentials, and no control characters."""

from __future__ import annotations

import re

_IN_URLS = re.compile(r"(?<=://)[^\s@]*:[^\s]*@|(?<=://)[^/\s@]+@|\?[^\s'\"]*=[^\s'\"]*")


def without_secrets(text: str) -> str:
    """The text without the user, password and query of any URL in it."""
    return _IN_URLS.sub("", text) if "://" in text else text


def printable(text: str) -> str:
    """Control characters spelt out, so that a column's name cannot drive the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
