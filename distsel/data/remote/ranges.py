"""One range of an object's bytes, with the version that it came from. Requests run on fsspec's event loop."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Coroutine, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import fsspec.asyn

from .retries import Retries
from .systems import IN_FLIGHT

Value = TypeVar("Value")

WITHOUT_RANGES_BYTES = 16 << 20  # a larger file is not fetched whole for each of its ranges


class Fetched(NamedTuple):
    content: bytes
    details: Mapping[str, Any]  # of the object, as fsspec's `info` names them


def _whole_size(content_range: str | None, length: int) -> int:
    return int(content_range.rpartition("/")[2]) if content_range else length


async def _from_s3(system: Any, path: str, start: int, stop: int, etag: str | None) -> Fetched:
    """s3fs's own calls cannot pin a version without asking for it again."""
    bucket, key, version = system.split_path(path)
    pins = {name: value for name, value in (("IfMatch", etag), ("VersionId", version)) if value}
    response = await system._call_s3(
        "get_object", Bucket=bucket, Key=key, Range=f"bytes={start}-{stop - 1}", **pins, **system.req_kw
    )
    try:
        content = await response["Body"].read()
    finally:
        response["Body"].close()
    size = _whole_size(response.get("ContentRange"), len(content))
    return Fetched(content, {"size": size, "ETag": response.get("ETag"), "LastModified": response.get("LastModified")})


async def _from_web(system: Any, path: str, start: int, stop: int, _etag: str | None) -> Fetched:
    """fsspec's own call drops the headers, and takes a whole file for the range."""
    headers = {**system.kwargs.get("headers", {}), "Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
    session = await system.set_session()
    async with session.get(system.encode_url(path), **system.kwargs | {"headers": headers}) as response:
        response.raise_for_status()
        is_whole = response.status != 206
        if is_whole and (response.content_length or 0) > WITHOUT_RANGES_BYTES:
            raise ValueError("the server does not serve ranges of it")
        content = await response.read()
    details = {name: response.headers.get(name) for name in ("ETag", "Last-Modified")}
    size = _whole_size(response.headers.get("Content-Range"), len(content))
    return Fetched(content[start:stop] if is_whole else content, details | {"size": size})


@functools.cache
def _one_thread(_loop: asyncio.AbstractEventLoop) -> ThreadPoolExecutor:
    """A blocking file system, such as FTP's, may have one connection for all its calls."""
    return ThreadPoolExecutor(1)


async def _from_any(system: Any, path: str, start: int, stop: int, _etag: str | None) -> Fetched:
    if system.async_impl:
        content = await system._cat_file(path, start=start, end=stop)
        system.invalidate_cache(path)
        return Fetched(content, await system._info(path))

    def blocking() -> Fetched:
        system.invalidate_cache(path)
        return Fetched(system.cat_file(path, start=start, end=stop), system.info(path))

    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(_one_thread(loop), blocking)


FETCHERS = {"S3FileSystem": _from_s3, "HTTPFileSystem": _from_web}


@functools.cache
def _turns(_loop: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    return asyncio.Semaphore(IN_FLIGHT)


async def fetch_range(system: Any, path: str, start: int, stop: int, etag: str | None) -> Fetched:
    fetcher, retries = FETCHERS.get(type(system).__name__, _from_any), Retries()
    async with _turns(asyncio.get_running_loop()):  # held through a pause too, which slows down a throttled client
        while True:
            try:
                return await fetcher(system, path, start, stop, etag)
            except Exception as error:
                await asyncio.sleep(retries.pause_after(error))


def in_background(request: Coroutine[Any, Any, Value]) -> Future[Value]:
    return asyncio.run_coroutine_threadsafe(request, fsspec.asyn.get_loop())
