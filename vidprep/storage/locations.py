"""A *location* is a local path or a URL, as text."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self, TypeAlias
from urllib.parse import quote, unquote

from vidprep.storage import pickling

StrPath: TypeAlias = str | os.PathLike[str]
Place: TypeAlias = Path | str  # a path on this machine, or a URL

_URL = re.compile(r"(?:[a-z]+::)*[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_HOST = re.compile(r"(\[.*\]|[^:]*)(:\d*)?")
_PAGE_EXTENSIONS = ("", ".php", ".asp", ".aspx", ".jsp", ".cgi")
#: What S3, CloudFront, Google and Azure add to a URL to sign it. None of it says which object is meant.
#: More is hidden (datasets/manifests/credentials.py), as a `key` can be a secret or a video's name.
_SIGNING = re.compile(
    r"x-amz-.*|x-goog-.*|x-id|response-.*|signature|sig|key-pair-id|awsaccesskeyid|googleaccessid"
)
#: Part of a signature only beside these parameters. Elsewhere `ss` or `st` can be where a clip starts.
_SIGNED = {
    ("signature",): re.compile("expires|policy"),
    ("sig", "sv"): re.compile("se|sp|spr|sr|srt|ss|st|sv|sk(oid|tid|t|e|s|v)"),
}
_KEYED_SCHEMES = ("s3://", "s3a://", "gs://", "gcs://")
_QUERY = r"\?[\w-]+="
_SECRET_QUERY = r"\?(.*&)?[\w-]*(sig|token|secret|key|passw|credential)[\w-]*="


class SecretUrl(str):
    """A URL whose text leaves its password and query out, so that whatever prints or stores it is safe.

    It compares by the whole URL, since two queries can name two videos. Copies keep the whole URL, and so do
    pickles for workers. A plain pickle has only the text, and what it gives equals no other URL.
    """

    whole: str | None = None

    def __new__(cls, whole: str) -> Self:
        url = super().__new__(cls, _public_text(whole))
        url.whole = whole
        return url

    def __reduce__(self) -> tuple[Callable[[str], "SecretUrl"], tuple[str]]:
        return _with_lost_secrets, (str(self),)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __eq__(self, other: object) -> bool:
        if self.whole is None:
            return self is other
        return isinstance(other, SecretUrl) and self.whole == other.whole

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.whole or str(self))


def _with_lost_secrets(text: str) -> SecretUrl:
    return str.__new__(SecretUrl, text)


pickling.register(SecretUrl, lambda url: (*url.__reduce__(), vars(url)))


def has_lost_secrets(location: object) -> bool:
    return isinstance(location, SecretUrl) and location.whole is None


def is_url(location: object) -> bool:
    return isinstance(location, str) and "://" in location and _URL.match(location) is not None


def is_web_url(location: object) -> bool:
    return isinstance(location, str) and location[:8].lower().startswith(("http://", "https://"))


def location_of(value: StrPath) -> str:
    text = os.fspath(value)
    if isinstance(text, SecretUrl) or not is_url(text):
        return text
    if os.path.lexists(text):  # a folder whose name ends with a colon
        return os.path.normpath(text)
    scheme, _, rest = text.strip().partition("://")
    if scheme.lower() == "file":
        return unquote(rest.removeprefix("localhost") if rest.startswith("localhost/") else rest)
    text = f"{scheme.lower()}://{rest}"
    return text if without_secrets(text) == text else SecretUrl(text)


def with_secrets(location: str) -> str:
    if not isinstance(location, SecretUrl):
        return location
    if location.whole is None:  # without its query, the URL could name another video
        raise pickling.lost_secret(location)
    return location.whole


def without_secrets(url: str) -> str:
    """A path is returned as it is. A malformed URL is handled too: a password may hold a bare /, ? or #."""
    url = with_secrets(url)
    if "://" not in url:
        return url
    if chain := re.fullmatch(r"(.*?)::([a-z][a-z0-9+.-]+://.*)", url, re.DOTALL):  # fsspec's zip://a::s3://b
        return f"{without_secrets(chain[1])}::{without_secrets(chain[2])}"
    scheme, _, rest = url.partition("://")
    authority = re.split("[/?#]", rest)[0]
    user, _, host = authority.rpartition("@")
    if not _HOST.fullmatch(host):
        rest = rest.rpartition("@")[2]
    elif is_web_url(url) or ":" in user:  # elsewhere a bare name, as Azure's container, is no secret
        rest = host + rest[len(authority) :]
    return f"{scheme.lower()}://{_split_query(rest, url)[0]}"


def unsigned_query(location: str) -> str:
    """What of the query may say which object is meant. It can still hold a token, so never show it."""
    query = _split_query(with_secrets(location), location)[1] if is_url(location) else ""
    pairs = query.partition("#")[0].removeprefix("?").split("&")
    names = [each.partition("=")[0].lower() if "=" in each else "" for each in pairs]
    signing = [_SIGNING, *(each for marks, each in _SIGNED.items() if set(marks) <= set(names))]
    return "&".join(
        pair
        for pair, name in zip(pairs, names, strict=True)
        if pair and not any(each.fullmatch(name) for each in signing)
    )


def absolute(location: StrPath) -> str:
    text = os.fspath(location)
    return text if is_url(text) else os.path.abspath(text)


def is_absolute(location: str) -> bool:
    return is_url(location) or os.path.isabs(location)


def resolved(location: StrPath) -> str:
    """Absolute, with symbolic links followed."""
    text = os.fspath(location)
    return text if is_url(text) else os.path.realpath(text)


def path_or_url(value: StrPath) -> Place:
    """The form in which the public API returns a location. `Path` would spoil a URL's `//`."""
    return location if is_url(location := location_of(value)) else Path(location)


def join(folder: StrPath, *names: str) -> str:
    """An absolute name or a URL replaces what is before it. A folder's secrets are passed on."""
    location = os.fspath(folder)
    for name in names:
        if is_url(name):
            location = location_of(name)
        elif not is_url(location) or name.startswith("/"):
            location = os.path.join(location, name)
        elif name:
            top, path, query = _parts(location)
            parts = path.rstrip("/").split("/")
            for part in name.split("/"):
                if part == "..":
                    parts = parts[:-1] or [""]
                elif part != ".":
                    parts.append(quote(os.fsencode(part)) if is_web_url(location) else part)
            location = location_of(top + "/".join(parts) + query)
    return location


def parent(location: StrPath) -> str:
    text = os.fspath(location)
    return join(text, "..") if is_url(text) else os.path.dirname(text)


def base_name(location: StrPath) -> str:
    text = os.fspath(location)
    if not is_url(text):
        return os.path.basename(text)
    return _names(text)[-1]


def parts_of(location: StrPath) -> tuple[str, ...]:
    """Each name from the top down. A URL's first is its host or bucket."""
    text = str(absolute(location))
    return tuple(filter(None, (text.partition("://")[2] if is_url(text) else text).split("/")))


def name_of(folder: StrPath) -> str:
    """Also of `.`. Empty for a host or a bucket."""
    return base_name(absolute(folder)) if len(parts_of(folder)) > is_url(folder) else ""


def relative(location: StrPath, folder: StrPath) -> str | None:
    """`location` relative to `folder`: empty for the folder itself, and None if it is outside."""
    inner, outer = _names(absolute(location)), _names(absolute(folder))
    return "/".join(inner[len(outer) :]) if inner[: len(outer)] == outer else None


def common_folder(folders: Iterable[StrPath]) -> str | None:
    """The deepest folder that is or holds each of these. None if they are in different stores or buckets."""
    common = None
    for each in map(absolute, folders):
        common = common or each
        while relative(each, common) is None:
            if len(_names(common)) == 1:
                return None
            common = parent(common)
    return common


def _names(location: str) -> list[str]:
    """The store and bucket, or nothing for a path, and then each name below that."""
    if not is_url(location):
        return location.rstrip("/").split("/")
    scheme, _, rest = str(location_of(location)).partition("://")
    host, *names = rest.rstrip("/").split("/")
    if is_web_url(location):
        # An escaped `..` stays escaped: these names are used to place outputs.
        names = [re.sub(r"^\.\.?$", lambda dots: "%2E" * len(dots[0]), _unquoted(each)) for each in names]
    return [f"{scheme}://{host}", *names]


def _unquoted(name: str) -> str:
    return unquote(name, errors="surrogateescape").replace("/", "%2F").replace("\0", "%00")


def _parts(url: str) -> tuple[str, str, str]:
    """The scheme with the host, the path, and the query."""
    before, query = _split_query(with_secrets(url), url)
    scheme, _, rest = before.partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host}", slash + path, query


def _split_query(text: str, url: str) -> tuple[str, str]:
    """The name of an object can hold a ? or a #, unless it is on the web.

    S3 and Google take no query, so `watch?v=1.mp4` is a name there. What looks like a secret is still hidden.
    """
    in_a_store = _SECRET_QUERY if url.lower().startswith(_KEYED_SCHEMES) else _QUERY
    found = re.search("[?#]" if is_web_url(url) else in_a_store, text, re.IGNORECASE)
    return (text[: found.start()], text[found.start() :]) if found else (text, "")


def _public_text(url: str) -> str:
    """Where the query names the video, as in `watch?v=1`, a digest of it keeps the videos apart."""
    text, query = without_secrets(url), unsigned_query(url)
    path = text.partition("://")[2].partition("/")[2]
    if query and path and not path.endswith("/") and os.path.splitext(path)[1].lower() in _PAGE_EXTENSIONS:
        return f"{text}#{hashlib.sha256(os.fsencode(query)).hexdigest()[:12]}"
    return text
