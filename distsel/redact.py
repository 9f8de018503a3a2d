"""Makes text safe to show: no credentials, and no control characters."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

_SECRET_NAME = re.compile("key|secret|token|pass|credential|connection|auth", re.IGNORECASE)
_IN_URLS = re.compile(r"(?<=://)[^\s@]*:[^\s]*@|(?<=://)[^/\s@]+@|\?[^\s'\"]*=[^\s'\"]*")


def secrets_in(location: str, storage_options: Mapping[str, Any]) -> list[str]:
    """The credentials in a URL and in a file system's options, which another library's error may quote."""
    found = [part for user in re.findall(r"://(\S*)@", location) for part in user.split(":")]
    for name, value in storage_options.items():
        if isinstance(value, Mapping):
            found += secrets_in("", value)
        elif isinstance(value, str) and _SECRET_NAME.search(name):
            found.append(value)
    return [secret for secret in found if len(secret) > 3]


def without_secrets(text: str, secrets: Sequence[str] = ()) -> str:
    """The text without these secrets, and without the user, password and query of any URL in it."""
    text = _IN_URLS.sub("", text) if "://" in text else text
    for secret in secrets:
        text = text.replace(secret, "***")
    return text


def printable(text: str) -> str:
    """Control characters spelt out, so that a column's name cannot drive the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
