"""Reads one profile file into keys and text values."""

from pathlib import Path
from typing import Any

import yaml

from vidprep.errors import ProfileError, StorageError
from vidprep.storage import files

MAX_PROFILE_BYTES = 64 * 1024
_MAX_DEPTH = 2  # the keys, and those under `options`


def read_document(path: Path | str) -> dict[str, Any]:
    """Every value stays text, since YAML would read `4:2:0` as a number and `no` as false."""
    try:
        data = _start_of(path)
    except StorageError as error:
        raise ProfileError(error.cause, error.remedy, path=error.path) from None
    except OSError as error:
        raise ProfileError(f"cannot be read ({error.strerror})", "check the path", path=path) from None
    if data is None or len(data) > MAX_PROFILE_BYTES:
        raise ProfileError(
            f"over {MAX_PROFILE_BYTES // 1024} KiB, so no profile", "give a YAML profile", path=path
        )
    data = data.replace(b"\xc2\xa0", b" ")  # no-break spaces, as text copied from a web page has
    try:
        documents = [each for each in yaml.compose_all(data, yaml.BaseLoader) if each.value]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = "a tab where YAML needs spaces" if "'\\t'" in str(error.problem) else error.problem
        raise ProfileError(f"line {line}: {cause}", "write one `key: value` a line", path=path) from None
    except yaml.YAMLError:
        raise ProfileError("not UTF-8 text", "save it as UTF-8", path=path) from None
    except RecursionError:
        documents = []
    if len(documents) != 1 or not isinstance(documents[0], yaml.MappingNode):
        raise ProfileError(
            "not one profile", "write lines of `key: value`, with a space after the colon", path=path
        )
    keys: dict[str, Any] = _plain(documents[0], path, depth=0)
    return keys


def _start_of(path: Path | str) -> bytes | None:
    """None for an object that is too large to be worth fetching."""
    if isinstance(path, Path):
        with path.open("rb") as file:
            return file.read(MAX_PROFILE_BYTES + 1)
    entry = files.stat(path)
    return None if entry and entry.size_bytes > MAX_PROFILE_BYTES else files.read_bytes(path)


def _plain(node: yaml.Node, path: Path | str, depth: int) -> Any:
    """Refusing deep nesting also keeps aliases from expanding without end."""
    where = f"line {node.start_mark.line + 1}"
    if isinstance(node, yaml.ScalarNode):
        return node.value
    if not isinstance(node, yaml.MappingNode) or depth >= _MAX_DEPTH:
        raise ProfileError(
            f"{where}: a list or nested value", "give a single value, such as `size: 640x360`", path=path
        )
    keys: dict[str, Any] = {}
    for key, value in node.value:
        name = _plain(key, path, _MAX_DEPTH)
        if name in keys:
            raise ProfileError(
                f"line {key.start_mark.line + 1}: '{name}' is set twice", "keep one", path=path
            )
        if depth == 0 and isinstance(value, yaml.MappingNode) and name.lower() != "options":
            raise ProfileError(f"line {key.start_mark.line + 1}: '{name}' takes a single value", path=path)
        keys[name] = _plain(value, path, depth + 1)
    return keys
