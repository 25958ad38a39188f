"""hf://, with the real huggingface_hub and a mock of the Hub and its CDN."""

import base64
import hashlib
import json
import re
from types import SimpleNamespace

import pytest
from huggingface_hub import HfFileSystem, constants

import vidprep
from tests.clips import numbers_in
from tests.storage.scripted import SIGNATURE, ranged, serving
from vidprep.errors import collect_warnings
from vidprep.storage import files, stores
from vidprep.storage.stores import retries

REPOSITORY = "hf://datasets/me/set"
COMMIT = "c" * 40


def blob_id(data):
    return hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()


class Hub:
    """Videos are in Git LFS, and other files in git itself."""

    def __init__(self):
        self.files, self.refusals, self.signature = {}, [], SIGNATURE

    def item(self, name):
        if (data := self.files.get(name)) is None:
            return {"type": "directory", "path": name, "oid": "0" * 40, "size": 0}
        item = {"type": "file", "path": name, "size": len(data), "oid": blob_id(data)}
        if name.endswith(".mp4"):
            digest = hashlib.sha256(data).hexdigest()
            pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(data)}\n"
            lfs = {"oid": digest, "size": len(data), "pointerSize": len(pointer)}
            item |= {"oid": blob_id(pointer.encode()), "lfs": lfs}
        return item

    def answer(self, request):
        if self.refusals:
            return self.refusals.pop()
        if "/me/set" not in request.path:
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        if found := re.fullmatch(r"/api/datasets/me/set/tree/main/?(.*)", request.path):
            return self.tree(request, f"{found[1]}/".lstrip("/"))
        if found := re.fullmatch(
            rf"/(datasets/me/set/resolve/main|cache/me/set/{COMMIT})/(.*)", request.path
        ):
            return self.file(request, found[2], is_resolved=COMMIT in found[1])
        if "/preupload/" in request.path:
            asked = json.loads(request.body)["files"]
            modes = [{"path": each["path"], "uploadMode": "regular", "shouldIgnore": False} for each in asked]
            return 200, {}, json.dumps({"files": modes}).encode()
        if "/commit/" in request.path:
            for each in [json.loads(line)["value"] for line in request.body.splitlines()][1:]:
                self.files[each["path"]] = base64.b64decode(each["content"])
            commit = {"commitOid": COMMIT, "commitUrl": f"{self.server.url}/datasets/me/set/commit/{COMMIT}"}
            return 200, {}, json.dumps(commit).encode()
        return 200, {}, json.dumps({"id": "me/set", "sha": COMMIT}).encode()

    def tree(self, request, prefix):
        names = {each for each in self.files if each.startswith(prefix)}
        if not names:
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        tops = {prefix + each[len(prefix) :].partition("/")[0] for each in names}
        names = sorted(names | tops if request.query["recursive"].lower() == "true" else tops, reverse=True)
        end = int(request.query.get("cursor", 0)) + 10
        following = f"{self.server.url}{request.target.partition('&cursor')[0]}&cursor={end}"
        headers = {"Link": f'<{following}>; rel="next"'} if end < len(names) else {}
        return 200, headers, json.dumps(list(map(self.item, names[end - 10 : end]))).encode()

    def file(self, request, name, is_resolved):
        if (item := self.item(name))["type"] != "file":
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        if is_resolved:
            return ranged(request, self.files[name], {"ETag": f'"{item["oid"]}"'})
        if "lfs" not in item:
            return (
                307,
                {"Location": f"/cache/me/set/{COMMIT}/{name}", "X-Linked-Etag": f'"{item["oid"]}"'},
                b"",
            )
        digest = item["lfs"]["oid"]
        headers = {"X-Linked-Etag": f'"{digest}"', "X-Linked-Size": item["size"]}
        return 302, headers | {"Location": f"{self.cdn.url}/{digest}?{self.signature}"}, b""

    def download(self, request):
        if request.target.partition("?")[2] != self.signature or request.headers["Authorization"]:
            return 403, {}, b""
        by_digest = {hashlib.sha256(each).hexdigest(): each for each in set(self.files.values())}
        return ranged(request, by_digest[request.path[1:]])

    def count(self, part):
        return sum(part in each.path for each in self.server.requests)


@pytest.fixture
def hub(monkeypatch):
    hub = Hub()
    with serving(hub.answer) as hub.server, serving(hub.download) as hub.cdn:
        monkeypatch.setenv("HF_ENDPOINT", hub.server.url)
        monkeypatch.setenv("HF_TOKEN", "hf_dummy")
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        # The library reads its variables when it is imported.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", hub.server.url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(stores, "_stores", {})
        HfFileSystem.clear_instance_cache()
        yield hub


def test_a_video_costs_one_request_to_the_hub_and_no_api_call(hub, minute):
    from vidprep.torch import VideoDataset

    hub.files = dict.fromkeys([f"train/{n % 3}/{n:02}.mp4" for n in range(12)], minute.read_bytes())
    dataset = VideoDataset(f"{REPOSITORY}/train", "frame")
    assert hub.count("/api/") == 4  # the repository, whether that is a folder, and two pages
    hub.server.requests.clear()
    assert len({dataset[each]["path"] for each in range(len(dataset))}) == 12
    assert hub.count("/resolve/") == len(hub.server.requests) <= 12


def test_names_sizes_and_versions_are_those_of_the_hubs_own_client(hub, twins):
    hub.files = {"b/é #1.mp4": twins[0], "a.txt": b"text", "b/c/d.txt": b"deep"}
    theirs = HfFileSystem().find(REPOSITORY, detail=True)
    expected = [
        (name.split("/", 3)[3], each["size"], each["blob_id"]) for name, each in sorted(theirs.items())
    ]
    assert [each[:3] for each in files.list_tree(REPOSITORY)] == expected
    assert [files.stat(f"{REPOSITORY}/{each[0]}")[1:3] for each in expected] == [
        each[1:] for each in expected
    ]
    assert [(each.name, each.is_folder) for each in files.list_folder(f"{REPOSITORY}/b")] == [
        ("c", True),
        ("é #1.mp4", False),
    ]
    assert (files.read_bytes(f"{REPOSITORY}/a.txt"), files.exists(f"{REPOSITORY}/none")) == (b"text", False)
    assert {each.headers["Authorization"] for each in hub.server.requests} == {"Bearer hf_dummy"}


def test_an_expired_cdn_address_is_renewed_and_a_new_commit_is_never_mixed_in(hub, minute):
    hub.files = {"a.mp4": minute.read_bytes()}
    video = vidprep.open(f"{REPOSITORY}/a.mp4")
    hub.signature = "Signature=second"
    assert numbers_in([video[1000]]) == [10]
    hub.signature, hub.files["a.mp4"] = "Signature=third", minute.read_bytes()[::-1]
    with pytest.raises(vidprep.StaleIndexError):
        video[500]


def test_a_spent_allowance_is_waited_for(hub, monkeypatch):
    monkeypatch.setattr(retries, "time", SimpleNamespace(sleep=(waits := []).append))
    hub.files = {"a.txt": b"text"}
    with collect_warnings():
        for action in (files.read_bytes, files.stat, files.is_folder):  # the first looks the repository up
            hub.refusals = [(429, {"RateLimit": '"api";r=0;t=123'}, b"")]
            action(f"{REPOSITORY}/a.txt")
    assert [int(each) for each in waits] == [123] * 3


def test_a_refusal_advises_logging_in_and_is_not_remembered(hub):
    hub.files, hub.refusals = {"a.txt": b"text"}, [(401, {"X-Error-Code": "RepoNotFound"}, b"")] * 2
    with pytest.raises(vidprep.StorageError, match=r"private or gated.*HF_TOKEN"):
        files.read_bytes(f"{REPOSITORY}/a.txt")
    assert files.read_bytes(f"{REPOSITORY}/a.txt") == b"text"


def test_an_upload_is_one_commit(hub, tmp_path):
    (tmp_path / "a").write_bytes(b"text")
    assert files.upload(tmp_path / "a", f"{REPOSITORY}/a.txt").size_bytes == 4
    assert (hub.files, hub.count("/commit/")) == ({"a.txt": b"text"}, 1)


def test_the_hub_is_reached_through_the_proxy(hub, twins, monkeypatch):
    from huggingface_hub import close_session

    hub.files = {"a.mp4": twins[0]}
    with serving(lambda asked: (hub.download if hub.cdn.url in asked.target else hub.answer)(asked)) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        close_session()
        try:
            assert files.read_bytes(f"{REPOSITORY}/a.mp4") == twins[0]
        finally:
            close_session()
    assert hub.server.requests == hub.cdn.requests == []
