"""The servers that other tests rely on: a fault that never happens would let those pass for nothing."""

import http.client
import os
import urllib.error
import urllib.request

import pytest

from tests.web import serving

DATA = os.urandom(1000)


def fetch(url, timeout=60, **headers):
    request = urllib.request.Request(url, headers={k.replace("_", "-"): v for k, v in headers.items()})
    try:
        with urllib.request.urlopen(request, timeout=timeout) as reply:
            return reply.status, reply.read(), reply.headers
    except urllib.error.HTTPError as error:
        return error.code, error.read(), error.headers


def test_signed_requests_pass_the_proxy_and_are_counted(bucket):
    import s3fs

    store = s3fs.S3FileSystem(skip_instance_cache=True)
    store.pipe_file(f"{bucket.url}/a b/é+.bin", DATA)
    assert (bucket.keys(), bucket.get("a b/é+.bin")) == (["a b/é+.bin"], DATA)
    bucket.requests.clear()
    assert store.cat_file(f"{bucket.url}/a b/é+.bin", start=10, end=30) == DATA[10:30]
    (seen,) = bucket.requests
    assert (seen.key, seen.range, seen.status, seen.sent_bytes) == ("a b/é+.bin", "bytes=10-29", 206, 20)
    bucket.inject("ignore-range")
    assert store.cat_file(f"{bucket.url}/a b/é+.bin", start=10, end=30) == DATA


def test_a_wrong_signature_is_refused(bucket):
    if bucket.server.name == "moto":
        pytest.skip("moto checks no signatures")
    bucket.put("one", DATA), bucket.put("two", DATA)
    assert fetch(bucket.http("one").replace("/one?", "/two?"))[0] == 403


def test_faults_come_in_turn_and_then_end(bucket):
    bucket.put("one", DATA)
    url = bucket.http("one")
    bucket.inject("500", key="other", times=None)
    for kind in ("503", "short", "reset", "hang", "ignore-range", lambda: bucket.put("one", b"new")):
        bucket.inject(kind)
    assert fetch(url)[0] == 503
    for error, timeout in [(http.client.IncompleteRead, 60), (ConnectionError, 60), (TimeoutError, 0.5)]:
        with pytest.raises(error):
            fetch(url, timeout)
    assert fetch(url, Range="bytes=1-2")[:2] == (200, DATA)
    bucket.inject("500", after=1)
    assert fetch(url)[1] == b"new"
    assert [fetch(url)[0] for _ in range(3)] == [200, 500, 200]


def test_the_web_server_follows_the_standard(tmp_path):
    (tmp_path / "one").write_bytes(DATA)
    with serving(tmp_path) as site:
        url = f"{site}/one"
        for asked, first, last in [("5-9", 5, 9), ("-10", 990, 999), ("-5000", 0, 999), ("7-", 7, 999)]:
            status, body, headers = fetch(url, Range=f"bytes={asked}")
            assert (status, body) == (206, DATA[first : last + 1])
            assert headers["Content-Range"] == f"bytes {first}-{last}/1000"
        assert fetch(url, Range="bytes=1000-")[0] == 416
        assert fetch(url, If_Match=headers["ETag"])[0] == 200
        (tmp_path / "one").write_bytes(DATA[::-1])
        assert fetch(url, If_Match=headers["ETag"])[0] == 412
