"""Where a batch's mirrored tree starts, and what each input is called in it."""

import contextlib
import hashlib
import os
import re

from vidprep.datasets.manifests.manifest import Manifest
from vidprep.errors import StorageError, UsageError
from vidprep.storage import files
from vidprep.storage.locations import (
    StrPath,
    absolute,
    common_folder,
    is_url,
    is_web_url,
    join,
    location_of,
    parent,
    relative,
    unsigned_query,
    without_secrets,
)

_MOST_PROBES = 64

#: Parameters that give access to a video, and change from day to day.
_ACCESS_PARAMETER = re.compile(
    r".*(sig|token|key|secret|expir|auth|credential|passw|hmac).*|exp|md5|download|dl|raw", re.IGNORECASE
)


def checked_root(root: StrPath | None) -> str | None:
    if root is None:
        return None
    root = location_of(root)
    if not (is_web_url(root) or files.is_folder(root)):
        raise UsageError(f"--root {root}: no such folder", "check the path")
    return root


def anchored(path: str, root: str | None) -> str:
    """A relative path starts from the root, unless it already leads there, as those from `find ROOT` do."""
    if root is None or is_url(path) or os.path.isabs(path):
        return path
    if is_url(root):
        name = os.path.normpath(path)
        if name.split(os.sep)[0] == os.pardir:
            raise _not_under(path, root)
        return root if name == os.curdir else join(root, name)
    joined = os.path.join(root, path)
    leads_there = _is_within(os.path.abspath(path), os.path.abspath(root))
    if leads_there and path != os.curdir and (os.path.lexists(path) or not os.path.lexists(joined)):
        return path
    return joined


def choice_in_query(url: str) -> str:
    """The part of a URL's query that may say which video is meant, as in `watch?id=7`."""
    pairs = unsigned_query(url).split("&")
    return "&".join(each for each in pairs if not _ACCESS_PARAMETER.fullmatch(each.partition("=")[0]))


class Tree:
    """It starts at the root, or else at the deepest folder that holds all that it was shown.

    URLs that share no folder with the other inputs are named in full: `s3/bucket/clips/a.mp4`.
    """

    def __init__(self, root: str | None) -> None:
        self._root = without_secrets(root) if root and is_url(root) else root
        # A mistyped path must not move all the others, so those that are missing count only by themselves.
        self._local, self._local_missing = _Top(), _Top()
        self._remote, self._remote_missing = _Top(), _Top()
        self._probes = 0

    def show(self, location: str, *, is_folder: bool) -> None:
        if self._root is not None:
            return
        if is_url(location):
            folder = without_secrets(location) if is_folder else parent(without_secrets(location))
            if not self._remote.holds(folder):
                is_there = is_folder or self._may_exist(location)
                (self._remote if is_there else self._remote_missing).widen(folder)
            return
        folder = os.path.abspath(location) if is_folder else os.path.dirname(os.path.abspath(location))
        if not self._local.holds(folder):
            (self._local if is_folder or os.path.lexists(location) else self._local_missing).widen(folder)

    def show_manifest(self, manifest: Manifest) -> None:
        """A manifest whose videos all lie under its own folder keeps its paths as they are."""
        if self._root is not None:
            return
        base = absolute(manifest.base)
        top = without_secrets(base) if is_url(base) else base
        has_own = has_others = has_outside = is_any_there = False
        for path in manifest.paths():
            is_own = is_url(path) == is_url(top)
            has_own, has_others = has_own or is_own, has_others or not is_own
            if is_own and relative(path, top) is None:
                has_outside = True
                if is_any_there := is_url(top) or os.path.lexists(path):
                    break
        if not has_outside and (has_own or not manifest.rows):
            self.show(top, is_folder=True)
        elif has_outside and not is_any_there:
            self._local_missing.widen(top)
        for path in manifest.paths() if has_outside or has_others else ():
            if has_outside or is_url(path) != is_url(top):
                self.show(path, is_folder=False)

    def name_of(self, location: str) -> str:
        if not is_url(location):
            return self._name_of_path(location)
        # A page's text ends in a digest of its query, which alone tells its videos apart.
        return _marked(self._place_of(location), location.removeprefix(without_secrets(location)).lstrip("#"))

    def folder_name(self, folder: str) -> str:
        name = self._place_of(folder) if is_url(folder) else self._name_of_path(folder)
        return "" if name == os.curdir else name

    def _place_of(self, url: str) -> str:
        """Its name, but for what its query adds."""
        url = without_secrets(url)
        if self._root is not None:
            top = self._root if is_url(self._root) else None
        elif self._local.folder:
            top = None
        else:
            top = (self._remote if self._remote.is_set else self._remote_missing).folder
        name = relative(url, top) if top else None
        if name is None and top and self._root and common_folder([url, top]) is not None:
            raise _not_under(url, top)
        return as_name(url.replace("://", "/", 1) if name is None else name)

    def _name_of_path(self, path: str) -> str:
        whole = os.path.abspath(path)
        if self._root is None:
            top = self._local.folder or self._local_missing.folder or os.sep
        else:
            top = os.sep if is_url(self._root) else os.path.abspath(self._root)
        if _is_within(whole, top):
            return whole[len(top) :].lstrip(os.sep)
        if not os.path.lexists(path):
            return whole.lstrip(os.sep)
        resolved = os.path.join(os.path.realpath(os.path.dirname(whole)), os.path.basename(whole))
        if _is_within(resolved, os.path.realpath(top)):
            return os.path.relpath(resolved, os.path.realpath(top))
        raise _not_under(path, top)

    def _may_exist(self, url: str) -> bool:
        self._probes += 1
        with contextlib.suppress(StorageError):
            return self._probes > _MOST_PROBES or files.stat(url) is not None
        return True


def with_choice(name: str, url: str) -> str:
    """Keeps `a.mp4?take=2` off the output of `a.mp4?take=1`, which an earlier run may have written."""
    choice = choice_in_query(url) if str(url) == without_secrets(url) else ""
    return _marked(name or "video", choice and hashlib.sha256(os.fsencode(choice)).hexdigest()[:12])


def _marked(name: str, mark: str) -> str:
    stem, extension = os.path.splitext(name)
    return f"{stem}-{mark}{extension}" if mark else name


def as_name(key: str) -> str:
    """A key may hold anything, but its name must not lead out of an output folder."""
    return "/".join("__" if each == ".." else each for each in key.split("/") if each not in ("", "."))


class _Top:
    """The deepest folder that holds some others."""

    def __init__(self) -> None:
        self.is_set = False
        self.folder: str | None = None  # also if they are in several stores

    def holds(self, folder: str) -> bool:
        if self.folder is None:
            return self.is_set
        return (
            relative(folder, self.folder) is not None if is_url(folder) else _is_within(folder, self.folder)
        )

    def widen(self, folder: str) -> None:
        if not self.holds(folder):
            self.folder = common_folder([self.folder, folder]) if self.folder else folder
            self.is_set = True


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def _not_under(location: str, root: str) -> UsageError:
    return UsageError(f"not under --root {root}", "give a root that holds every input", path=location)
