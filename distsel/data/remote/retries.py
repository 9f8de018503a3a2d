"""Which failures may pass, and how long to wait before trying again."""

from __future__ import annotations

import errno
import random
import re
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

Value = TypeVar("Value")

MOST_ATTEMPTS = 7
FIRST_PAUSE_SECONDS = 0.05
PATIENCE_SECONDS = 20  # s3fs retries by itself too, so one attempt can outlast this
STATUSES = (408, 429, 500, 502, 503, 504)
ERRNOS = (errno.EMFILE, errno.ENFILE)
# By name, since aiohttp and botocore are optional.
CLASSES = frozenset(
    {
        "TimeoutError",
        "ConnectionError",
        "ClientConnectionError",
        "ClientPayloadError",
        "HTTPClientError",
        "IncompleteReadError",
    }
)
WORDS = re.compile(r"SlowDown|RequestTimeout|Service Unavailable|timed out|error sending request")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = []
    while error is not None and error not in seen:
        seen.append(error)
        yield error
        error = error.__cause__ or error.__context__


def _status(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return getattr(error, "status", None)


def is_transient(error: BaseException) -> bool:
    """File systems wrap what their clients raise, so the causes count too."""
    for each in _causes(error):
        names = {kind.__name__ for kind in type(each).__mro__}
        if any("SSLError" in name for name in names):  # a certificate does not mend itself
            return False
        if names & CLASSES or _status(each) in STATUSES or getattr(each, "errno", None) in ERRNOS:
            return True
        if WORDS.search(str(each)):
            return True
    return False


class Retries:
    """Exponential backoff, with jitter so that workers do not return together."""

    def __init__(self) -> None:
        self._failures = 0
        self._deadline: float | None = None

    def pause_after(self, error: Exception) -> float:
        """In seconds. Raises the error if it will not pass, or has lasted too long."""
        self._failures += 1
        self._deadline = self._deadline or time.monotonic() + PATIENCE_SECONDS
        if not is_transient(error) or self._failures >= MOST_ATTEMPTS or time.monotonic() > self._deadline:
            raise error
        return FIRST_PAUSE_SECONDS * 2**self._failures * random.SystemRandom().uniform(0.5, 1)


def retried(call: Callable[[], Value]) -> Value:
    retries = Retries()
    while True:
        try:
            return call()
        except Exception as error:
            time.sleep(retries.pause_after(error))
