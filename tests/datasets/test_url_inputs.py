import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from vidprep.datasets.manifests import read_manifests
from vidprep.datasets.table import find_items, open_items
from vidprep.errors import UsageError
from vidprep.storage.files import read_bytes


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(bucket, *keys):
    return [bucket.put(key, key.encode()) for key in keys]


def names(*paths, root=None, exclude=None, listings=()):
    return [each.input.name for each in find_items(paths, listings, root, exclude)]


def test_a_prefix_gives_what_a_folder_would_and_costs_no_request_for_an_object(bucket):
    keys = ["a.mp4", "a/é #1?.MOV", "a/._1.mp4", "a/x.txt", ".cache/3.mp4", "out/9.mp4", "outer/1.mp4"]
    put(bucket, "raw2/no.mp4", *(f"raw/{key}" for key in keys))
    for key in keys:
        Path("raw", key).parent.mkdir(parents=True, exist_ok=True)
        Path("raw", key).touch()
    found = [each.input for each in find_items(f"{bucket.url}/raw", [], None, f"{bucket.url}/raw/out/")]
    assert len(bucket.requests) == 4  # is it a prefix, shards or a LeRobot dataset; and one listing
    assert (
        [each.name for each in found] == names("raw", exclude="raw/out") == [keys[1], "a.mp4", "outer/1.mp4"]
    )
    for each in found:
        assert read_bytes(each.path) == f"raw/{each.name}".encode()
        assert each.size_bytes == len(f"raw/{each.name}".encode())
        assert each.version


def test_the_tree_of_objects_starts_as_that_of_files_does(bucket):
    one, two, odd = put(bucket, "raw/a/1.mp4", "raw/b/2.mp4", "raw/b/odd")
    assert names(one) == ["1.mp4"]
    with pytest.warns(match="1 extensionless file"):
        assert names(one, f"{bucket.url}/raw/b/", two, odd) == ["a/1.mp4", "b/2.mp4", "b/odd"]
    assert names(f"{bucket.url}/rwa/x.mp4", one) == [f"s3/{bucket.name}/rwa/x.mp4", "1.mp4"]
    with pytest.warns(match="1 extensionless file"):
        assert names("./a/1.mp4", "b", one, root=f"{bucket.url}/raw/") == ["a/1.mp4", "b/2.mp4"]
    listing = bucket.put("raw/list.csv", b"path,label\na/1.mp4,cat\n")
    assert names(listings=read_manifests([listing])) == ["a/1.mp4"]
    assert find_items(one)[0].input.size_bytes == len("raw/a/1.mp4")


def test_inputs_in_several_stores_stay_apart(bucket):
    (url,) = put(bucket, "a.mp4")
    Path("a.mp4").touch()
    local, stored, web = names("a.mp4", url, bucket.http("a.mp4"))
    assert (local, stored) == ("a.mp4", f"s3/{bucket.name}/a.mp4")
    assert web.startswith("http/127.0.0.1")
    assert web.endswith(f"/{bucket.name}/a.mp4")


def test_refusals(bucket):
    (url,) = put(bucket, "raw/a/1.mp4")
    raw = f"{bucket.url}/raw"
    for paths, options, message in [
        ([f"{raw}/empty/"], {}, "no videos in there"),
        ([raw], {"exclude": f"{raw}/"}, "both input and output"),
        ([url], {"root": f"{raw}/nowhere"}, "no such folder"),
        ([f"{raw}/x.mp4"], {"root": f"{raw}/a"}, "not under --root"),
        (["../x.mp4"], {"root": f"{raw}/a"}, "not under --root"),
    ]:
        with pytest.raises(UsageError, match=message):
            names(*paths, **options)


def test_a_part_asks_only_about_its_own_objects_and_minds_their_siblings(bucket):
    put(bucket, "raw/0.mp4", *(f"raw/{number}.mov" for number in range(6)))
    paths, outputs = [f"{number}.mov" for number in range(6)], []
    for part in ("0/2", "1/2"):
        with open_items(paths, [], f"{bucket.url}/raw", extension=".mp4", part=part) as plan:
            outputs += [job.name for job in plan.jobs()]
    assert sorted(outputs) == ["0.mov.mp4", *(f"{number}.mp4" for number in range(1, 6))]
    assert sum(each.key.endswith(".mov") for each in bucket.requests) == 6


def test_sizes_are_not_asked_of_a_store_that_is_down_or_if_they_are_not_wanted(bucket, monkeypatch):
    urls = [f"{bucket.url}/{number}.mp4" for number in range(200)]
    monkeypatch.setenv("VIDPREP_RETRIES", "0")
    bucket.inject("503", times=None, method="HEAD")
    for with_sizes, most_requests in [(False, 1), (True, 60)]:
        assert len(find_items(urls, [], None, with_sizes=with_sizes)) == len(urls)
        assert sum(each.method == "HEAD" for each in bucket.requests) <= most_requests


@pytest.fixture
def web():
    """Answers any path with its query, as servers do that choose the video by that."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.path.partition("?")[2].encode().replace(b"token=again", b"token=hush")
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", f'"{body.hex()}"')
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/clips"
        server.shutdown()


def test_queries_that_may_name_two_videos_are_never_merged(web):
    found = [each.input for each in find_items([f"{web}/get.php?id={n}&token=hush" for n in (1, 2)])]
    assert [read_bytes(each.path)[:4] for each in found] == [b"id=1", b"id=2"]
    assert (
        len({each.name.partition(".")[0] for each in found}) == len({str(each.path) for each in found}) == 2
    )
    assert "hush" not in repr(found)
    assert names(f"{web}/a.mp4?take=1") != names(f"{web}/a.mp4?take=2")
    for first, second in [("take=1", "take=2"), ("token=hush", "token=other")]:
        with pytest.raises(UsageError, match="given twice") as caught:
            names(f"{web}/a.mp4?{first}", f"{web}/a.mp4?{second}")
        assert "hush" not in str(caught.value)


def test_a_token_changes_no_name(web):
    paths = [f"{web}/x/a%20b.mp4?token=hush", f"{web}/x/a%20b.mp4?token=again", f"{web}/c.mp4?token=hush"]
    assert names(*paths) == ["x/a b.mp4", "c.mp4"]


def test_no_name_leads_out_of_the_tree(web):
    for name in names(f"{web}/a.mp4", f"{web}/../../b.mp4", f"{web}/%2e%2e/%2e%2e%2fc.mp4"):
        assert Path("out", name).resolve().is_relative_to(Path("out").resolve())


def test_a_part_asks_only_about_its_own_objects(bucket):
    urls = put(bucket, *(f"raw/{each}.mp4" for each in range(8)))
    with open_items(urls, [], None, part="0/2") as plan:
        bucket.requests.clear()
        assert [each.path for each in plan.inputs()] == urls
        assert len(list(plan.jobs())) < len(urls)
        assert not bucket.requests
