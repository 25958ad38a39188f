"""S3 and compatible stores, through s3fs's client, as s3fs's reads hide a reply's status and ETag."""

import base64
import contextlib
import hashlib
import mimetypes
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import aiohttp
import fsspec
from botocore import exceptions
from fsspec.asyn import sync

from vidprep.storage.stores.base import Entry, Failure, Page, Reply, Store, bucket_and_key
from vidprep.storage.stores.client import failure_of
from vidprep.storage.stores.replies import Response, ranged_get, refusal, version_in
from vidprep.storage.stores.retries import retrying
from vidprep.storage.threads import concurrently

_UPLOAD_PART_BYTES = 16 << 20
_MOST_PARTS = 10_000
_PARTS_AT_ONCE = 4
#: botocore's own checksums fail on many compatible stores. Some Ceph releases send the whole object's with
#: a range, and others refuse one as an upload's trailer. An index has CRCs, and uploads have Content-MD5.
_CHECKSUM_SETTINGS = ("request_checksum_calculation", "response_checksum_validation")
_TIMEOUTS = (exceptions.ReadTimeoutError, exceptions.ConnectTimeoutError)
_BREAKS = (exceptions.HTTPClientError, exceptions.IncompleteReadError)
_FAILED_LOOKUPS = (exceptions.CredentialRetrievalError, exceptions.MetadataRetrievalError)


class S3Store(Store):
    takes_suffix_ranges = True

    def __init__(self, timeout_seconds: float) -> None:
        # Three layers that each retried would take minutes to say that a server is down.
        ours = {
            "retries": {"total_max_attempts": 1},
            "max_pool_connections": 64,
            "connect_timeout": timeout_seconds,
            "read_timeout": timeout_seconds,
            **{
                name: "when_required"
                for name in _CHECKSUM_SETTINGS
                if f"AWS_{name.upper()}" not in os.environ
            },
        }
        config = ours | fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        with _translated():
            self._system = fsspec.filesystem(
                "s3", skip_instance_cache=True, use_listings_cache=False, config_kwargs=config
            )
            self._system.connect()

    def get(self, url: str, start: int, end: int | None) -> Reply:
        return ranged_get(lambda span: _response(self._call("get_object", url, **span)), start, end)

    def stat(self, url: str) -> Entry | None:
        if not bucket_and_key(url)[1]:
            return None
        try:
            head = _response(self._call("head_object", url))
        except Failure as failure:
            if failure.status == 404:
                return None
            if failure.status in (400, 503):  # a HEAD has no body to name ExpiredToken or SlowDown
                try:
                    self.get(url, 0, 1)
                except Failure as named:
                    if named.status == failure.status:
                        raise
            raise
        size = self.get(url, 0, 1).object_bytes if head.is_gzipped else int(head.headers["content-length"])
        return Entry("", size, version_in(head.headers))

    def list(self, url: str, token: str | None, *, deep: bool, most: int) -> Page:
        bucket, prefix = bucket_and_key(url.rstrip("/") + "/")
        options = {"Prefix": prefix, "MaxKeys": most}
        options |= ({} if deep else {"Delimiter": "/"}) | ({"ContinuationToken": token} if token else {})
        answer = self._call("list_objects_v2", f"s3://{bucket}", **options)
        entries = [
            Entry(each["Key"][len(prefix) :], each["Size"], each.get("ETag", "").strip('"'))
            for each in answer.get("Contents", ())
            if not each["Key"].endswith("/")  # consoles make these to show an empty folder
        ]
        folders = (each["Prefix"][len(prefix) : -1] for each in answer.get("CommonPrefixes", ()))
        entries += [Entry(name, is_folder=True) for name in folders if name]
        return Page(entries, answer.get("NextContinuationToken") if answer.get("IsTruncated") else None)

    def put(self, path: Path, url: str) -> None:
        self._upload(path, url, {})

    def put_if(self, path: Path, url: str, version: str | None) -> None:
        # Without quotes: AWS takes both forms, and Ceph only this one.
        self._upload(path, url, {"IfNoneMatch": "*"} if version is None else {"IfMatch": version})

    def move(self, url: str, target: str) -> None:
        with _translated():
            self._system.cp_file(url, target)
        self.remove(url)

    def remove(self, url: str) -> None:
        self._call("delete_object", url)

    def _upload(self, path: Path, url: str, condition: dict[str, str]) -> None:
        """An object appears only once it is complete. Each part of a large one is retried by itself."""
        size, kind = path.stat().st_size, mimetypes.guess_type(url)[0]
        described = {"ContentType": kind} if kind else {}
        if size < 2 * _UPLOAD_PART_BYTES:
            self._call("put_object", url, **_body(url, path.read_bytes()), **described, **condition)
            return
        part_bytes = max(_UPLOAD_PART_BYTES, -(-size // _MOST_PARTS))
        upload_id = self._call("create_multipart_upload", url, **described)["UploadId"]

        def call(method: str, **options: object) -> dict[str, Any]:
            return self._call(method, url, UploadId=upload_id, **options)

        def send_part(offset: int) -> dict[str, Any]:
            with path.open("rb") as file:
                file.seek(offset)
                body = _body(url, file.read(part_bytes))
            number = offset // part_bytes + 1
            answer = retrying(lambda: call("upload_part", PartNumber=number, **body))
            return {"PartNumber": number, "ETag": answer["ETag"]}

        try:
            parts = list(concurrently(send_part, range(0, size, part_bytes), _PARTS_AT_ONCE))
            retrying(lambda: call("complete_multipart_upload", MultipartUpload={"Parts": parts}, **condition))
        except BaseException:
            with contextlib.suppress(Failure):
                call("abort_multipart_upload")
            raise

    def _call(self, method: str, url: str, **options: object) -> dict[str, Any]:
        bucket, key = bucket_and_key(url)
        options |= {"Bucket": bucket, **({"Key": key} if key else {}), **self._system.req_kw}

        async def call() -> dict[str, Any]:
            with _translated():
                await self._system.set_session()
                client = await self._system.get_s3(bucket)
                operation = client.meta.service_model.operation_model(
                    client.meta.method_to_api_mapping[method]
                )
                extra = self._system.s3_additional_kwargs  # such as an ACL, or a key for encryption
                taken = {name: each for name, each in extra.items() if name in operation.input_shape.members}
                answer: dict[str, Any] = await getattr(client, method)(**taken | options)
                if body := answer.get("Body"):
                    async with body:
                        answer["Body"] = await body.read()
                return answer

        return sync(self._system.loop, call)  # type: ignore[no-any-return]


def _response(answer: dict[str, Any]) -> Response:
    facts = answer["ResponseMetadata"]
    return Response(facts["HTTPStatusCode"], facts["HTTPHeaders"], answer.get("Body", b""))


def _body(url: str, data: bytes) -> dict[str, object]:
    if bucket_and_key(url)[0].endswith("--x-s3"):  # directory buckets take no MD5
        return {"Body": data}
    digest = hashlib.md5(data, usedforsecurity=False).digest()
    return {"Body": data, "ContentMD5": base64.b64encode(digest).decode()}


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
        facts, code = error.response["ResponseMetadata"], error.response["Error"].get("Code")
        return refusal(facts["HTTPStatusCode"], facts.get("HTTPHeaders", {}), code)
    if isinstance(error, FileNotFoundError):
        return Failure("there is no such object", 404)
    if isinstance(error, exceptions.NoCredentialsError):
        return Failure("there are no AWS credentials; a public bucket needs FSSPEC_S3_ANON=true", 401)
    if isinstance(error, _FAILED_LOOKUPS):
        return Failure("the AWS credentials cannot be looked up", 401, is_transient=True)
    if isinstance(error, exceptions.FlexibleChecksumError):
        remedy = "unset AWS_RESPONSE_CHECKSUM_VALIDATION, as this store's checksums may be of whole objects"
        return Failure("its checksum does not match", remedy=remedy)
    if isinstance(error, exceptions.ProxyConnectionError):
        return failure_of(error.kwargs["error"])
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
