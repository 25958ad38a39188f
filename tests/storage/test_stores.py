"""What real stores, CDNs and proxies do, in every kind of store."""

import base64
import contextlib
import functools
import gzip
import hashlib
import io
import json
import os
import socket
import zipfile
import zlib
from types import SimpleNamespace

import fsspec
import pytest
from botocore.loaders import create_loader

from tests.storage.scripted import SIGNATURE, ranged, serving, signed_files
from vidprep.errors import OutputError, StorageError, collect_warnings
from vidprep.storage import files, stores
from vidprep.storage.locations import location_of
from vidprep.storage.objects import as_source
from vidprep.storage.stores import retries

DATA = bytes(range(256)) * 200
S3_PAGE = b"<ListBucketResult><Contents><Key>set/a</Key><Size>3</Size></Contents></ListBucketResult>"
_cached_loader = functools.cache(create_loader)


def store(request, data=DATA, headers=None):
    """Enough of S3, Google and a web server, where every name is the same object."""
    if request.method in ("PUT", "POST"):
        return 200, {}, b""
    if "list-type" in request.query:
        return 200, {}, S3_PAGE
    if request.path.startswith("/storage/v1/"):
        facts = {"name": "set/a", "size": len(data), "generation": 7}
        facts["contentEncoding"] = (headers or {}).get("Content-Encoding")
        return 200, {}, json.dumps({"items": [facts]} if "prefix" in request.query else facts).encode()
    return ranged(request, data, {"x-goog-generation": 7, **(headers or {})})


def s3_error(status, code):
    return status, {}, f"<Error><Code>{code}</Code></Error>".encode()


def failing(answers):
    answers = list(answers)
    return lambda request: answers.pop(0) if answers else store(request)


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds between retries, which take no time here."""
    monkeypatch.setattr(retries, "time", SimpleNamespace(sleep=(seen := []).append))
    monkeypatch.setattr(stores, "_stores", {})
    # Each new session would parse S3's description again, which takes most of these tests' time.
    monkeypatch.setattr("botocore.session.create_loader", _cached_loader)
    return seen


@pytest.fixture
def serve(monkeypatch):
    """Starts a server, and points both clouds at it. Its `folders` has a URL for each kind of store."""

    def start(answer):
        server = stack.enter_context(serving(answer))
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        server.folders = {"s3": "s3://bucket/set", "gs": "gs://bucket/set", "http": f"{server.url}/set"}
        return server

    with contextlib.ExitStack() as stack:
        yield start


def act(action, folder):
    if action == "read":
        assert files.read_bytes(f"{folder}/a") == DATA
    elif action == "stat":
        assert files.stat(f"{folder}/a").size_bytes == len(DATA)
    elif action == "list":
        assert [each.name for each in files.list_tree(folder)] == ["a"]
    else:
        files.upload(__file__, f"{folder}/a")


ACTIONS = [(kind, action) for kind in ("s3", "gs") for action in ("read", "stat", "list", "upload")]
ACTIONS += [("http", "read"), ("http", "stat")]


def test_a_whole_objects_checksum_with_a_range_does_no_harm(serve, monkeypatch):
    checksum = base64.b64encode(zlib.crc32(DATA).to_bytes(4)).decode()
    server = serve(lambda request: store(request, headers={"x-amz-checksum-crc32": checksum}))
    assert as_source("s3://bucket/a").read(9000, 9) == DATA[9000:9009]
    act("upload", "s3://bucket")
    (put,) = (each for each in server.requests if each.method == "PUT")
    assert base64.b64decode(put.headers["Content-MD5"]) == hashlib.md5(put.body).digest()
    assert not [name for name in put.headers if "checksum" in name.lower()]
    monkeypatch.setenv("AWS_RESPONSE_CHECKSUM_VALIDATION", "when_supported")
    stores._stores.clear()
    with pytest.raises(StorageError, match=r"checksum does not match.*unset AWS_RESPONSE"):
        as_source("s3://bucket/a")


@pytest.mark.parametrize("kind", ["http", "gs", "chain"])
def test_a_redirect_keeps_its_spelling_and_gets_no_password(serve, tmp_path, kind):
    (tmp_path / "a b").write_bytes(DATA)
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("a", DATA)
    with serving(signed_files(tmp_path)) as cdn:
        place = f"{cdn.url}/{'all.zip' if kind == 'chain' else 'a b'}?{SIGNATURE}"
        server = serve(
            lambda asked: (
                store(asked) if asked.path.startswith("/storage") else (302, {"Location": place}, b"")
            )
        )
        web = server.url.replace("//", "//me:secret@")
        url = {"http": f"{web}/a", "gs": "gs://bucket/a", "chain": f"zip://a::{server.url}/all.zip"}[kind]
        assert files.read_bytes(location_of(url)) == DATA
    assert not any(each.headers["Authorization"] for each in cdn.requests)


def test_a_redirect_within_a_server_keeps_the_password_and_a_loop_is_named(serve):
    moves = {"/old": "loop/../new?a=%2F", "/loop": "/loop"}
    server = serve(
        lambda asked: (307, {"Location": moves[asked.path]}, b"") if asked.path in moves else store(asked)
    )
    assert files.read_bytes(location_of(server.url.replace("//", "//me:secret@") + "/old")) == DATA
    last = server.requests[-1]
    assert (last.target, last.headers["Authorization"]) == ("/new?a=%2F", "Basic bWU6c2VjcmV0")
    with pytest.raises(StorageError, match="redirects too often"):
        files.read_bytes(f"{server.url}/loop")


@pytest.mark.parametrize(("kind", "action"), ACTIONS)
def test_requests_go_through_the_proxy(serve, monkeypatch, kind, action):
    server = serve(store)
    with serving(store) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//me:secret@"))
        monkeypatch.setenv("no_proxy", "")
        act(action, server.folders[kind])
    assert not server.requests
    assert all(each.target.startswith(server.url) for each in proxy.requests)
    assert {each.headers["Proxy-Authorization"] for each in proxy.requests} == {"Basic bWU6c2VjcmV0"}


@pytest.mark.parametrize("kind", ["s3", "gs", "http"])
def test_a_proxy_that_refuses_is_named_and_no_proxy_goes_round_it(serve, monkeypatch, kind):
    server = serve(store)
    secure = server.url.replace("http:", "https:")
    with serving(lambda request: (407, {}, b"")) as proxy:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, proxy.url.removeprefix("http://"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        act("read", server.folders[kind])
        assert not proxy.requests
        monkeypatch.setenv("no_proxy", "")
        for name in ("AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST"):
            monkeypatch.setenv(name, secure)
        with pytest.raises(StorageError, match=r"proxy answers status 407.*password in HTTPS_PROXY"):
            act("read", server.folders[kind].replace(server.url, secure))
    assert [each.method for each in proxy.requests] == ["CONNECT"]


@pytest.mark.parametrize(("kind", "action"), ACTIONS)
def test_a_retry_waits_for_as_long_as_the_server_asks(serve, waits, kind, action):
    dated = {"Date": "Wed, 21 Oct 2015 07:28:00 GMT", "Retry-After": "Wed, 21 Oct 2015 07:28:40 GMT"}
    server = serve(failing([(429, {"Retry-After": 9}, b""), (503, dated, b"")]))
    with collect_warnings() as warned:
        act(action, server.folders[kind])
    assert ([int(each) for each in waits], len(warned)) == ([9, 40], 1)


@pytest.mark.parametrize(
    ("kind", "action", "answer"),
    [
        ("s3", "read", s3_error(503, "SlowDown")),
        ("s3", "stat", s3_error(503, "SlowDown")),
        ("gs", "list", (403, {}, b'{"error": {"errors": [{"reason": "rateLimitExceeded"}]}}')),
        ("http", "read", (429, {}, b"")),
    ],
)
def test_throttling_is_borne_for_minutes_and_then_named(serve, waits, kind, action, answer):
    with pytest.raises(StorageError, match=r"25 times.*throttling") as caught:
        act(action, serve(lambda request: answer).folders[kind])
    assert caught.value.is_outage
    assert 170 < sum(waits) < 520


@pytest.mark.parametrize(("kind", "action"), ACTIONS)
@pytest.mark.parametrize(("status", "most_seconds"), [(403, 0), (503, 10), ("refused", 10)])
def test_only_throttling_is_borne_for_minutes(serve, waits, kind, action, status, most_seconds):
    server = serve(lambda request: (status, {}, b""))
    if status == "refused":
        server.shutdown()
        server.socket.shutdown(socket.SHUT_RDWR)  # the port stays ours
    with pytest.raises((StorageError, OutputError)):
        act(action, server.folders[kind])
    assert sum(waits) <= most_seconds


def test_a_wait_of_hours_is_reported_at_once(serve, waits):
    with pytest.raises(StorageError, match="retry after 7200 s"):
        act("read", serve(lambda request: (429, {"Retry-After": 7200}, b"")).folders["http"])
    assert not waits


def test_another_of_fsspecs_stores_waits_too_and_a_refusal_is_no_missing_file(serve, waits):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("a", DATA)
    server = serve(
        lambda asked: ranged(asked, archive.getvalue()) if waits else (429, {"Retry-After": 5}, b"")
    )
    assert files.stat(f"zip://a::{server.url}/throttled.zip").size_bytes == len(DATA)
    assert [int(each) for each in waits] == [5]


def test_aws_credentials_are_looked_up_again(serve, tmp_path, monkeypatch):
    def answer(request):
        return (
            store(request) if "=fresh/" in request.headers["Authorization"] else s3_error(400, "ExpiredToken")
        )

    def log_in(key):
        (tmp_path / "credentials").write_text(
            f"[default]\naws_access_key_id={key}\naws_secret_access_key=x\n"
        )

    serve(answer)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setattr(stores, "_LONGEST_RENEWAL_PAUSE_SECONDS", 0)
    with pytest.raises(StorageError, match="no AWS credentials"):
        act("read", "s3://bucket/set")
    log_in("old")
    for action in ("read", "stat", "list", "upload"):
        with pytest.raises((StorageError, OutputError), match=r"ExpiredToken.*have expired, so renew them"):
            act(action, "s3://bucket/set")
    log_in("fresh")
    act("stat", "s3://bucket/set")


def test_an_aws_lookup_that_fails_once_is_retried(serve, tmp_path, monkeypatch):
    keys = json.dumps({"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "b"})
    (tmp_path / "lookup").write_text(f"test -e $0.ran || {{ touch $0.ran; exit 1; }}\necho '{keys}'")
    (tmp_path / "config").write_text(f"[default]\ncredential_process = sh {tmp_path}/lookup\n")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    act("read", serve(store).folders["s3"])
    assert (tmp_path / "lookup.ran").exists()


def test_googles_credentials_are_looked_up_again(serve, monkeypatch):
    from google.oauth2.credentials import Credentials

    def answer(request):
        token = request.headers["Authorization"]
        if token == "Bearer reader" and request.method == "POST":
            return 403, {}, b'{"error": {"errors": [{"reason": "forbidden"}]}}'
        return store(request) if token == "Bearer reader" else (401, {}, b"")

    def log_in(token):
        for scheme in ("gs", "gcs"):
            monkeypatch.setitem(fsspec.config.conf, scheme, {"token": Credentials(token)})

    serve(answer)
    monkeypatch.setattr(stores, "_LONGEST_RENEWAL_PAUSE_SECONDS", 0)
    with pytest.raises(StorageError, match=r"no Google credentials.*gcloud auth"):
        act("read", "gs://bucket/set")
    log_in("old")
    with pytest.raises(StorageError, match=r"token has expired.*gcloud auth"):
        act("list", "gs://bucket/set")
    log_in("reader")
    act("read", "gs://bucket/set")
    with pytest.raises(OutputError, match=r"403, forbidden.*credentials and their permissions"):
        act("upload", "gs://bucket/set")


def test_lookups_that_keep_failing_are_not_made_for_every_request(serve, monkeypatch):
    server = serve(lambda request: (401, {}, b""))
    clock = iter(range(100))  # each lookup seems to take a second
    monkeypatch.setattr(stores, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    for _ in range(3):
        with pytest.raises(StorageError):
            act("stat", "gs://bucket/set")
    assert len(server.requests) == 4


def test_an_expired_signature_is_named(serve):
    with pytest.raises(StorageError, match="signature have expired"):
        act("read", serve(lambda request: s3_error(400, "ExpiredToken")).folders["http"])


@pytest.mark.parametrize("action", ["read", "stat", "list", "upload"])
def test_googles_silence_times_out(serve, monkeypatch, action):
    monkeypatch.setenv("VIDPREP_TIMEOUT", "0.05")
    monkeypatch.setenv("VIDPREP_RETRIES", "1")
    with pytest.raises((StorageError, OutputError), match="timed out, 2 times"):
        act(action, serve(lambda request: None).folders["gs"])


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("kind", ["gs, transcoded", "gs", "s3", "http"])
def test_a_gzip_encoded_object_reads_as_its_contents(serve, tmp_path, monkeypatch, kind, is_cached):
    def answer(request):
        if (
            "transcoded" in kind
            and "alt" in request.query
            and "gzip" not in request.headers["Accept-Encoding"]
        ):
            return 200, {"x-goog-generation": 7}, DATA
        return store(request, gzip.compress(DATA, mtime=0), {"Content-Encoding": "gzip"})

    if is_cached:
        monkeypatch.setenv("VIDPREP_STORAGE_CACHE", str(tmp_path))
        monkeypatch.setattr("vidprep.storage.cache._MAX_WHOLE_BYTES", 0)
        monkeypatch.setattr("vidprep.storage.cache._BLOCK_BYTES", 4096)
    folder = serve(answer).folders[kind.partition(",")[0]]
    assert as_source(f"{folder}/a").read(9000, 9) == DATA[9000:9009]
    act("read", folder)
    act("stat", folder)


def test_parts_grow_with_an_upload_and_each_is_retried_by_itself(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr("vidprep.storage.stores.s3._UPLOAD_PART_BYTES", 1 << 20)
    monkeypatch.setattr("vidprep.storage.stores.s3._MOST_PARTS", 2)
    (path := tmp_path / "a").write_bytes(data := os.urandom(1 << 20) * 10 + b"!")
    bucket.inject("500", method="PUT", after=1)
    files.upload(path, f"{bucket.url}/a")
    assert sorted(each.status for each in bucket.requests if each.method == "PUT") == [200, 200, 500]
    assert bucket.get("a") == data


def test_googles_upload_goes_on_from_what_was_kept(serve, tmp_path, monkeypatch, waits):
    def answer(request):
        if request.method != "PUT":
            return (
                (200, {"Location": f"{server.url}/session"}, b"")
                if request.method == "POST"
                else store(request)
            )
        if kept and not waits:
            return 429, {"Retry-After": 3}, b""
        assert request.headers["Content-Range"].startswith(f"bytes {len(kept)}-")
        kept.extend(request.body[:15_000])
        return (200, {}, b"") if len(kept) == len(DATA) else (308, {"Range": f"bytes=0-{len(kept) - 1}"}, b"")

    monkeypatch.setattr("vidprep.storage.stores.gcs._UPLOAD_PART_BYTES", 20_000)
    server, kept = serve(answer), bytearray()
    (tmp_path / "a").write_bytes(DATA)
    files.upload(tmp_path / "a", "gs://bucket/a")
    assert (kept, [int(each) for each in waits]) == (DATA, [3])
    assert [each.method for each in server.requests].count("POST") == 1
    (tmp_path / "b").write_bytes(b"small")
    parts = [each.headers["X-Goog-Hash"] for each in server.requests if each.method == "PUT"]
    files.upload(tmp_path / "b", "gs://bucket/b")
    whole, small = (f"md5={base64.b64encode(hashlib.md5(e).digest()).decode()}" for e in (DATA, b"small"))
    assert (parts[0], parts[-1], server.requests[-2].headers["X-Goog-Hash"]) == (None, whole, small)
