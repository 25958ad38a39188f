"""Takes passwords and signatures out of the URLs in cells and messages. An ordinary query stays."""

import re
import urllib.parse
from collections.abc import Sequence
from types import NoneType
from typing import Any

from vidprep.datasets.manifests.columnar import types_in

_SCHEME = r"[a-zA-Z][a-zA-Z0-9+.-]{0,15}:(?://|\\/\\/)"  # JSON inside a cell can have its slashes escaped
_END = rf"[,;|=]{_SCHEME}|'[,:\]}})]"  # another URL, or the end of an item in a list that Python spelt
_URL = re.compile(rf"({_SCHEME})((?:(?!{_END})[^\s\"<>])+)")
_HOST = re.compile(r"(\[.*\]|[^:]*)(:[0-9]*)?")
_CLOSING = ".,;:!)]}'\\"  # ends the sentence or the list around a URL
_SEPARATOR = re.compile(r"(&amp;|\\u0026|&)")
_SECRET_NAME = re.compile(
    r"x-(amz|goog|oss|cos|bce|tos)-.*|q-ak|l?sig|sign|auth|jwt|pwd|pass|hdnt[sl]|oh|md5|policy|key-pair-id|"
    r"(.*[-_.]|api|access|auth|secret|rl|resource)?key|.*access_?(key_?)?id|"
    r".*(signature|token|secret|password|passwd|credentials?|authorization|hmac)_*",
    re.IGNORECASE,
)
#: What a signature covers, in the schemes of S3, CloudFront, Azure and Tencent. Alone they are ordinary.
_SIGNED_NAME = re.compile(
    r"expires?|exp|s[veprst]|s(rt|pr|ip|dd|es|i)|sk(oid|tid|[tesv])|q-.*|response-.*", re.IGNORECASE
)


def without_credentials(value: Any) -> Any:
    """Of text, and of all the text in lists and objects."""
    if isinstance(value, str):
        return _URL.sub(_cleaned, value) if _may_hold_any(value) else value
    if isinstance(value, dict):
        return {without_credentials(key): without_credentials(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(without_credentials, value))
    return value


def column_without_credentials(cells: Sequence[Any]) -> Sequence[Any]:
    types = types_in(cells) - {NoneType}
    if types <= {int, float, bool} or (types == {str} and not _may_hold_any("".join(filter(None, cells)))):
        return cells
    return list(map(without_credentials, cells))


def _may_hold_any(text: str) -> bool:
    return ("@" in text or "?" in text or "#" in text) and ("://" in text or ":\\/" in text)


def _cleaned(match: re.Match[str]) -> str:
    url = match[2].rstrip(_CLOSING)
    rest, mark, fragment = _without_user(match[1], url).partition("#")
    path, question, query = rest.partition("?")
    if query and not (query := _without_signing(query)):
        question = ""
    if fragment and not (fragment := _without_signing(fragment)):
        mark = ""
    return "".join((match[1], path, question, query, mark, fragment, match[2][len(url) :]))


def _without_user(scheme: str, rest: str) -> str:
    authority = re.split("[/?#]", rest)[0]
    user, _, host = authority.rpartition("@")
    if not _HOST.fullmatch(host.rstrip("\\")):  # a password with a bare /, ? or #
        return rest.rpartition("@")[2]
    # On the web a token can stand for the user. Elsewhere a bare name is a container's or an account's.
    return rest[len(user) + 1 :] if ":" in user or (user and scheme.lower().startswith("http")) else rest


def _without_signing(query: str) -> str:
    pieces = _SEPARATOR.split(query)
    parameters = pieces[::2]
    if not any(map(_is_secret, parameters)):
        return query
    kept = (e for e in parameters if not (_is_secret(e) or _SIGNED_NAME.fullmatch(e.partition("=")[0])))
    return (pieces[1] if len(pieces) > 1 else "").join(kept)


def _is_secret(parameter: str) -> bool:
    name, equals, value = map(urllib.parse.unquote, parameter.partition("="))
    return bool(equals and (_SECRET_NAME.fullmatch(name) or without_credentials(value) != value))
