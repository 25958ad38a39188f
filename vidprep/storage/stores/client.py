"""HTTP requests for the web, Google and the Hub: time-outs, proxies and redirects."""

import re
import urllib.request
from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import quote

import aiohttp
from fsspec.asyn import get_loop, sync
from yarl import URL

from vidprep.storage.stores.base import Failure
from vidprep.storage.stores.replies import Response, refusal

REDIRECTS = (301, 302, 303, 307, 308)
MOST_REDIRECTS = 10

_AUTHORITY = re.compile(r"(\w+:)?//[^/?#]*")
_NEEDS_ESCAPE = re.compile(r"[^!-~]|%(?![0-9A-Fa-f]{2})")
_PROXY_REMEDY = "check HTTPS_PROXY, HTTP_PROXY and NO_PROXY"


class Client:
    def __init__(
        self,
        session: Callable[[], Awaitable[aiohttp.ClientSession]],
        timeout_seconds: float,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        """The session is an fsspec file system's, so that its settings apply. `options` are aiohttp's."""
        timeout = aiohttp.ClientTimeout(sock_connect=timeout_seconds, sock_read=timeout_seconds)
        self._options = {"timeout": timeout, **(options or {}), "allow_redirects": False}
        self._session, self._timeout_seconds = session, timeout_seconds
        self._proxies = urllib.request.getproxies()

    def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        data: bytes | None = None,
        *,
        with_body: bool = True,
    ) -> Response:
        """Only a GET follows redirects. Without `with_body`, a whole object's bytes are not read."""
        options: dict[str, Any] = {**self._options, "data": data}
        options["headers"] = {**options.get("headers", {}), "Accept-Encoding": "identity", **headers}
        try:
            address = address_of(url)
            for _ in range(MOST_REDIRECTS):
                response: Response = sync(get_loop(), self._exchange, method, address, options, with_body)
                if method != "GET" or response.status not in REDIRECTS or "location" not in response.headers:
                    return response
                before, address = address, address.join(address_of(response.headers["location"]))
                options.pop("params", None)
                if address.origin() != before.origin():
                    options = _without_credentials(options)
                elif before.raw_user and not address.raw_user:
                    address = URL(str(address).replace("//", f"//{_user_of(before)}@", 1), encoded=True)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise failure_of(error) from None
        raise Failure("it redirects too often", response.status)

    async def _exchange(self, method: str, url: URL, options: dict[str, Any], with_body: bool) -> Response:
        if proxy := self._proxy_for(url):
            options = {"proxy": proxy, **options}
        if options["data"]:  # aiohttp's time-out starts only once the body is sent, which may be never
            seconds = self._timeout_seconds
            total = seconds * (2 + len(options["data"]) / (1 << 20))
            timeout = aiohttp.ClientTimeout(total, sock_connect=seconds, sock_read=seconds)
            options = options | {"timeout": timeout}
        session = await self._session()
        async with session.request(method, url, auto_decompress=False, **options) as response:
            headers = {name.lower(): value for name, value in response.headers.items()}
            data = await response.read() if with_body or response.status != 200 else b""
            return Response(response.status, headers, data)

    def _proxy_for(self, url: URL) -> str | None:
        """aiohttp's `trust_env` would cost two thread switches a request, and send ~/.netrc's passwords."""
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all", "")
        if not proxy or proxy.startswith("socks") or urllib.request.proxy_bypass(f"{url.host}:{url.port}"):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"


def address_of(url: str) -> URL:
    """A signature is of the URL as it is spelt, so only what cannot be sent is escaped."""
    top = found[0] if (found := _AUTHORITY.match(url)) else ""
    rest = url[len(top) :].partition("#")[0]
    if _NEEDS_ESCAPE.search(top):
        top = str(URL(top))
    rest = _NEEDS_ESCAPE.sub(lambda each: quote(each[0], errors="surrogateescape"), rest)
    return URL(top + rest, encoded=True)


def _user_of(url: URL) -> str:
    return url.raw_authority.rpartition("@")[0]


def _without_credentials(options: dict[str, Any]) -> dict[str, Any]:
    headers = {
        k: each for k, each in options["headers"].items() if k.lower() not in ("authorization", "cookie")
    }
    return {k: each for k, each in options.items() if k not in ("auth", "cookies")} | {"headers": headers}


def failure_of(error: Exception) -> Failure:
    if isinstance(error, TimeoutError):
        return Failure("it timed out", is_transient=True)
    if isinstance(error, aiohttp.ClientHttpProxyError):
        failure = refusal(error.status, error.headers or {})
        remedy = failure.remedy or _PROXY_REMEDY  # and with no status, which would be taken for the store's
        return Failure(f"the proxy answers {failure}", is_transient=failure.is_transient, remedy=remedy)
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return Failure("the proxy cannot be reached", is_transient=True, remedy=_PROXY_REMEDY)
    if isinstance(error, aiohttp.ClientSSLError):
        return Failure("the server's certificate is not trusted")
    if isinstance(error, aiohttp.ClientConnectorError):
        return Failure("the server cannot be reached", is_transient=True)
    if isinstance(error, aiohttp.ClientPayloadError | aiohttp.ClientConnectionError | ConnectionError):
        return Failure("the connection broke", is_transient=True)
    return Failure("the URL is malformed" if isinstance(error, ValueError) else type(error).__name__)
