"""S3 and compatible stores, through s3fs's client, as s3fs's reads hide a reply's status and ETag."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import aiohttp
import fsspec
from botocore import exceptions
from fsspec.asyn import sync

from vidprep.storage.stores.base import (
    Entry,
    Failure,
    Page,
    Reply,
    Store,
    bucket_and_key,
    range_header,
    reply_of,
    version_in,
)
from vidprep.storage.stores.web import failure_of

_UPLOAD_PART_BYTES = 16 << 20
_PARTS_AT_ONCE = 4
_TIMEOUTS = (exceptions.ReadTimeoutError, exceptions.ConnectTimeoutError)
_BREAKS = (exceptions.HTTPClientError, exceptions.IncompleteReadError)


class S3Store(Store):
    takes_suffix_ranges = True

    def __init__(self, timeout_seconds: float) -> None:
        # Three layers that each retried would take minutes to say that a server is down.
        ours = {
            "retries": {"total_max_attempts": 1},
            "max_pool_connections": 64,
            "read_timeout": timeout_seconds,
        }
        self._config = ours | fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        self._system = self._connect()

    def get(self, url: str, start: int, end: int | None) -> Reply:
        status, headers, answer = self._call("get_object", url, Range=range_header(start, end))
        return reply_of(status, headers, answer["Body"], version_in(headers))

    def stat(self, url: str) -> Entry | None:
        if not bucket_and_key(url)[1]:
            return None
        try:
            _, headers, answer = self._call("head_object", url)
        except Failure as failure:
            if failure.status == 404:
                return None
            raise
        return Entry("", answer["ContentLength"], version_in(headers))

    def list(self, url: str, token: str | None, *, deep: bool, most: int) -> Page:
        bucket, prefix = bucket_and_key(url.rstrip("/") + "/")
        options = {"Prefix": prefix, "MaxKeys": most}
        options |= ({} if deep else {"Delimiter": "/"}) | ({"ContinuationToken": token} if token else {})
        answer = self._call("list_objects_v2", f"s3://{bucket}", **options)[2]
        entries = [
            Entry(each["Key"][len(prefix) :], each["Size"], each.get("ETag", "").strip('"'))
            for each in answer.get("Contents", ())
            if not each["Key"].endswith("/")  # consoles make these to show an empty folder
        ]
        folders = (each["Prefix"][len(prefix) : -1] for each in answer.get("CommonPrefixes", ()))
        entries += [Entry(name, is_folder=True) for name in folders if name]
        return Page(entries, answer.get("NextContinuationToken") if answer.get("IsTruncated") else None)

    def put(self, path: Path, url: str) -> None:
        """An object, even one of many parts, appears only once it is complete."""
        _upload(self._system, path, url)

    def put_if(self, path: Path, url: str, version: str | None) -> None:
        # Without quotes: AWS takes both forms, and Ceph only this one.
        condition = {"IfNoneMatch": "*"} if version is None else {"IfMatch": version}
        if path.stat().st_size < _UPLOAD_PART_BYTES:
            _upload(self._system, path, url, **condition)
        else:  # s3fs completes a multipart upload with only the file system's own arguments
            arguments = self._system.s3_additional_kwargs | condition
            _upload(self._connect(s3_additional_kwargs=arguments), path, url)

    def move(self, url: str, target: str) -> None:
        with _translated():
            self._system.cp_file(url, target)
        self.remove(url)

    def remove(self, url: str) -> None:
        self._call("delete_object", url)

    def _connect(self, **options: object) -> Any:
        with _translated():
            system = fsspec.filesystem(
                "s3",
                skip_instance_cache=True,
                use_listings_cache=False,
                config_kwargs=self._config,
                **options,
            )
            system.connect()
        return system

    def _call(self, method: str, url: str, **options: object) -> tuple[int, dict[str, str], dict[str, Any]]:
        bucket, key = bucket_and_key(url)
        options |= {"Bucket": bucket, **({"Key": key} if key else {}), **self._system.req_kw}
        if method in ("get_object", "head_object"):  # reads need the SSE-C key too
            extra = self._system.s3_additional_kwargs
            options |= {name: value for name, value in extra.items() if name.startswith("SSECustomer")}

        async def call() -> dict[str, Any]:
            with _translated():
                await self._system.set_session()
                answer: dict[str, Any] = await getattr(await self._system.get_s3(bucket), method)(**options)
                if body := answer.get("Body"):
                    async with body:
                        answer["Body"] = await body.read()
                return answer

        answer = sync(self._system.loop, call)
        return answer["ResponseMetadata"]["HTTPStatusCode"], answer["ResponseMetadata"]["HTTPHeaders"], answer


def _upload(system: Any, path: Path, url: str, **arguments: str) -> None:
    with _translated():
        system.put_file(
            str(path), url, chunksize=_UPLOAD_PART_BYTES, max_concurrency=_PARTS_AT_ONCE, **arguments
        )


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (
        exceptions.BotoCoreError,
        exceptions.ClientError,
        aiohttp.ClientError,
        OSError,
        ValueError,
    ) as error:
        raise _failure_of(error) from None


def _failure_of(error: Exception) -> Failure:
    if isinstance(error.__cause__, exceptions.ClientError):  # which s3fs turned into an OSError
        error = error.__cause__
    if isinstance(error, exceptions.ClientError):
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        code = error.response["Error"].get("Code")
        named = f", {code}" if code and not code.isdigit() else ""
        return Failure(
            f"status {status}{named}", status, is_transient=code in ("RequestTimeout", "InternalError")
        )
    if isinstance(error, FileNotFoundError):
        return Failure("there is no such object", 404)
    if isinstance(error, exceptions.NoCredentialsError):
        return Failure("there are no AWS credentials; a public bucket needs FSSPEC_S3_ANON=true", 401)
    if isinstance(error, _TIMEOUTS):
        return Failure("it timed out", is_transient=True)
    if isinstance(error, exceptions.SSLError):
        return Failure("the server's certificate is not trusted")
    if isinstance(error, exceptions.ConnectionError):
        return Failure("the server cannot be reached", is_transient=True)
    if isinstance(error, _BREAKS):
        return Failure("the connection broke", is_transient=True)
    if isinstance(error, exceptions.ParamValidationError):
        return Failure("that is no valid bucket and key")
    if isinstance(error, exceptions.BotoCoreError):
        return Failure(f"the AWS settings give {type(error).__name__}", 401)
    return failure_of(error)
