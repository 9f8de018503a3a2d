"""A folder served on loopback, as S3 or the web would serve it: slowly, with failures, and counting requests."""

from __future__ import annotations

import contextlib
import email.utils
import http.server
import json
import random
import re
import sys
import threading
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

PAGE_KEYS = 1000
LOG = "/_log"  # gives the requests since it was last asked for


class Served(NamedTuple):
    key: str
    start: int
    n_bytes: int  # 0 unless an object's content was sent


def _etag(file: Path) -> str:
    status = file.stat()
    return f'"{status.st_mtime_ns:x}{status.st_size:x}"'


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Store

    def log_message(self, *_: Any) -> None:
        pass

    def _begin(self, status: int, length: int, headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(length), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()

    def _reply(self, status: int, text: str) -> None:
        self._begin(status, len(text.encode()))
        if self.command == "GET":
            self.wfile.write(text.encode())

    def _refuse(self, status: int, code: str) -> None:
        self._reply(status, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>")

    def _list(self, bucket: Path, query: dict[str, str]) -> None:
        prefix, after = query.get("prefix", ""), query.get("continuation-token", query.get("start-after", ""))
        folder = bucket / prefix.rpartition("/")[0]
        if query.get("delimiter"):
            paths = list(folder.iterdir()) if folder.is_dir() else []
        else:
            paths = [path for path in folder.rglob("*") if path.is_file()]
        named = {str(path)[len(str(bucket)) + 1 :] + "/" * path.is_dir(): path for path in paths}
        keys = sorted(key for key in named if key.startswith(prefix) and key > after)
        page = keys[: int(query.get("max-keys", PAGE_KEYS))]
        entries = [f"<KeyCount>{len(page)}</KeyCount><IsTruncated>{json.dumps(page != keys)}</IsTruncated>"]
        if page != keys:
            entries.append(f"<NextContinuationToken>{escape(page[-1])}</NextContinuationToken>")
        for key in page:
            status = named[key].stat()
            written = datetime.fromtimestamp(int(status.st_mtime), UTC).isoformat()
            entries.append(
                f"<CommonPrefixes><Prefix>{escape(key)}</Prefix></CommonPrefixes>"
                if key.endswith("/")
                else f"<Contents><Key>{escape(key)}</Key><Size>{status.st_size}</Size><ETag>{_etag(named[key])}</ETag>"
                f"<LastModified>{written}</LastModified></Contents>"
            )
        self._reply(200, f"<ListBucketResult>{''.join(entries)}</ListBucketResult>")

    def _send(self, file: Path, key: str) -> Served:
        status = file.stat()
        headers = {"ETag": _etag(file), "Last-Modified": email.utils.formatdate(status.st_mtime, usegmt=True)}
        start, stop = 0, status.st_size
        if asked := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", "")):
            start = int(asked[1]) if asked[1] else max(stop - int(asked[2]), 0)
            stop = min(int(asked[2]) + 1, stop) if asked[1] and asked[2] else stop
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{status.st_size}"
        self._begin(206 if asked else 200, stop - start, headers)
        length = (stop - start) * (self.command == "GET")
        if length and self.server.happens("cut"):
            self.close_connection = True
            length //= 2
        with file.open("rb") as content:
            return Served(key, start, self.connection.sendfile(content, start, length) if length else 0)

    def do_GET(self) -> None:
        store, url = self.server, urlsplit(self.path)
        key, query = unquote(url.path).strip("/"), dict(parse_qsl(url.query))
        if url.path == LOG:
            self._reply(200, json.dumps(store.taken()))
            return
        served, path = Served(key, 0, 0), store.root / key
        with store.waiting():
            time.sleep(store.delay)
        if store.happens("busy"):
            self._refuse(503, "SlowDown")
        elif "list-type" in query:
            self._list(path, query)
        elif not path.is_file() or ".." in Path(key).parts:
            self._refuse(404, "NoSuchKey")
        elif self.headers.get("If-Match", _etag(path)) != _etag(path):
            self._refuse(412, "PreconditionFailed")
        else:
            served = self._send(path, key)
        store.log.append(served)

    do_HEAD = do_GET


class Store(http.server.ThreadingHTTPServer):
    """Each folder of `root` is a bucket. `shares` say how often it is "busy", and how often a body is "cut"."""

    request_queue_size = 1024

    def __init__(self, root: Path, delay: float = 0) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.delay = root, delay
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.shares = {"busy": 0.0, "cut": 0.0}
        self.failures = dict.fromkeys(self.shares, 0)
        self.log: list[Served] = []
        self.most_waiting = self._waiting = 0
        self._random, self._lock = random.Random(0), threading.Lock()

    def happens(self, failure: str) -> bool:
        with self._lock:
            happens = self._random.random() < self.shares[failure]
            self.failures[failure] += happens
        return happens

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        with self._lock:
            self._waiting += 1
            self.most_waiting = max(self.most_waiting, self._waiting)
        yield
        with self._lock:
            self._waiting -= 1

    def taken(self) -> list[Served]:
        log, self.log = self.log, []
        return log

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a client may drop a request
            super().handle_error(request, client_address)


def storage_options(url: str) -> dict[str, Any]:
    return {"key": "dummy", "secret": "dummy", "endpoint_url": url, "client_kwargs": {"region_name": "eu-west-1"}}


if __name__ == "__main__":
    with Store(Path(sys.argv[1]), float(sys.argv[2])) as serving:
        print(serving.url, flush=True)
        serving.serve_forever()
