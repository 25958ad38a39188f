"""What an HTTP reply means, whichever store and library it came from."""

import contextlib
import gzip
import json
import re
import time
import zlib
from collections.abc import Callable, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple

from vidprep.storage.stores.base import Failure, Reply

# The error codes of S3, Google and Azure that say more than their status does.
_THROTTLING = {"SlowDown", "RequestLimitExceeded", "ServerBusy", "rateLimitExceeded", "userRateLimitExceeded"}
_TRANSIENT = {"RequestTimeout", "InternalError", "BadDigest", "XAmzContentSHA256Mismatch"}
_EXPIRED = {"ExpiredToken", "TokenRefreshRequired"}
_BAD_CREDENTIALS = {"InvalidToken", "InvalidAccessKeyId", "SignatureDoesNotMatch"}
_CODE = re.compile(rb'<Code>(\w{1,40})</Code>|"reason": ?"(\w{1,40})"')


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]  # by names in lower case
    data: bytes

    @property
    def is_gzipped(self) -> bool:
        return self.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip")

    def json(self) -> Any:
        try:
            return json.loads(self.data)
        except ValueError:
            raise Failure("the reply is not JSON") from None

    def checked(self) -> "Response":
        """Raises unless it tells of success."""
        if self.status >= 300:
            raise self.failure()
        return self

    def failure(self) -> Failure:
        code = _CODE.search(self.data)
        return refusal(self.status, self.headers, (code[1] or code[2]).decode() if code else None)


def refusal(status: int, headers: Mapping[str, str], code: str | None = None) -> Failure:
    wait_seconds = _asked_wait({name.lower(): value for name, value in headers.items()}, status)
    is_throttling = code in _THROTTLING or status == 429 or (status == 503 and wait_seconds > 0)
    cause = f"status {status}, {code}" if code and not code.isdigit() else f"status {status}"
    if wait_seconds:
        cause += f", retry after {wait_seconds:.0f} s"
    is_transient = is_throttling or code in _TRANSIENT or wait_seconds > 0
    failure = Failure(cause, status, is_transient=is_transient)
    failure.is_throttling, failure.wait_seconds = is_throttling, wait_seconds
    if code in _EXPIRED | _BAD_CREDENTIALS:
        failure.needs_new_credentials = True
        failure.remedy = "check the credentials"
    if code in _EXPIRED:
        failure.remedy = "the credentials or the signature have expired, so renew them"
    elif status == 407:
        failure.remedy = "check the user and password in HTTPS_PROXY or HTTP_PROXY"
    return failure


def _asked_wait(headers: Mapping[str, str], status: int) -> float:
    """By Retry-After (RFC 9110, 10.2.3), or else by RateLimit, which is all that the Hub sends."""
    if status in (401, 404, 410, 412, 416):
        return 0
    if (asked := headers.get("retry-after", "").strip()).isdecimal():
        return float(asked)
    with contextlib.suppress(ValueError, OverflowError):
        if date := parsedate_tz(asked):
            now = parsedate_tz(headers.get("date", ""))  # the server's clock may differ from ours
            return max(0, mktime_tz(date) - (mktime_tz(now) if now else time.time()))
    spent = re.search(r"\br=0\s*;\s*t=(\d+)", headers.get("ratelimit", ""))
    return float(spent[1]) if spent and status == 429 else 0


def version_in(headers: Mapping[str, str]) -> str:
    return (headers.get("etag") or headers.get("last-modified") or "").removeprefix("W/").strip('"')


def ranged_get(
    send: Callable[[dict[str, str]], Response],
    start: int,
    end: int | None,
    version_of: Callable[[Mapping[str, str]], str] = version_in,
) -> Reply:
    """`send` makes a GET with these headers. A gzip-encoded object comes whole, as it has no ranges."""
    response = send({"Range": f"bytes={start}" if end is None else f"bytes={start}-{end - 1}"}).checked()
    if response.is_gzipped and "content-range" in response.headers:
        response = send({}).checked()
    reply = _reply_of(response, version_of(response.headers))
    if not response.is_gzipped:
        return reply
    try:
        data = gzip.decompress(reply.data)
    except (OSError, EOFError, zlib.error):
        remedy = "upload it again, or correct its Content-Encoding"
        raise Failure("it is marked as gzip-encoded, but is not", response.status, remedy=remedy) from None
    return Reply(0, data, len(data), reply.version)


def _reply_of(response: Response, version: str) -> Reply:
    """Goes by the reply's Content-Range (RFC 9110, 14.4), which may differ from the range requested."""
    status, headers, data = response
    if "content-range" not in headers and status != 206:
        if headers.get("content-length") not in (None, str(len(data))):
            raise Failure("the reply was cut short", is_transient=True)
        return Reply(0, data, len(data), version)
    sent = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", headers.get("content-range", "").strip())
    if not sent:
        raise Failure("the server does not say which bytes it sends, and of how many")
    first, last, total = map(int, sent.groups())
    if len(data) != last + 1 - first:
        raise Failure("the reply was cut short", is_transient=True)
    return Reply(first, data, total, version)
