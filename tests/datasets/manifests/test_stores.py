"""Lists in a store and on the web, and lists that hold URLs."""

import json
import unicodedata

import pytest

from tests.datasets.manifests.samples import faults, outputs, put, read
from vidprep.datasets.manifests import labels_for, read_manifests
from vidprep.datasets.manifests.credentials import without_credentials
from vidprep.errors import OutputError, StorageError, UsageError
from vidprep.outputs.write_back import check_write_back, write_back
from vidprep.storage.locations import with_secrets

SIGNED = "https://127.0.0.1:1/v/a.mp4?X-Amz-Credential=SECRET%2F1&X-Amz-Expires=60&X-Amz-Signature=SECRET"
BARE = SIGNED.partition("?")[0]


def remote(url, **options):
    (listing,) = read_manifests(url, **options)
    return listing


def paths(listing):
    return [row.path for row in listing.rows]


def test_rows_start_from_the_lists_prefix_and_cost_no_request(bucket):
    bucket.put("set/v/0.mp4", b"")
    rows = "".join(f"v/{number}.mp4,{number % 3}\n" for number in range(2000))
    listing = remote(bucket.put("set/val.csv", f"path,label\n{rows}../other/a b.mp4,1\n".encode()))
    assert paths(listing)[-2:] == [f"{bucket.url}/set/v/1999.mp4", f"{bucket.url}/other/a b.mp4"]
    assert (listing.name, listing.base, listing.warnings) == ("val.csv", bucket.url, [])
    assert {row.subset for row in listing.rows} == {"val"}
    assert len(bucket.requests) <= 5


def test_videos_that_are_elsewhere_are_warned_of_after_a_few_requests(bucket):
    url = bucket.put("lists/a.txt", "".join(f"{number}.mp4 0\n" for number in range(500)).encode())
    bucket.put("videos/0.mp4", b"")
    assert remote(url).warnings == [f"{url}: its videos are not in {bucket.url}/lists; say where with --root"]
    assert len(bucket.requests) <= 12
    rooted = remote(url, root=f"{bucket.url}/videos/")
    assert (paths(rooted)[7], rooted.warnings) == (f"{bucket.url}/videos/7.mp4", [])
    with pytest.raises(UsageError, match="/absent: no such folder"):
        remote(url, root=f"{bucket.url}/absent")
    with pytest.raises(UsageError, match=r"/absent\.csv: .*check the URL"):
        remote(f"{bucket.url}/absent.csv")


def test_folders_of_frames_under_a_prefix_are_not_missed(bucket):
    bucket.put("out/a/000000.jpg", b"")
    listing = remote(bucket.put("out/frames.csv", b"path,label\na,1\n"))
    assert (paths(listing), listing.warnings) == ([f"{bucket.url}/out/a"], [])


def test_a_remote_list_can_name_local_videos(bucket, tmp_path):
    video = put(tmp_path / "a.mp4")
    listing = remote(bucket.put("a.csv", b"path\na.mp4\n"), root=tmp_path)
    assert (paths(listing), listing.base) == ([str(video)], tmp_path)


def test_ids_and_other_spellings_are_found_in_a_listing(bucket, tmp_path):
    names = ["x/abc.mkv", "y/def.mp4", unicodedata.normalize("NFD", "y/é.mp4")]
    urls = [bucket.put(f"v/{each}", b"") for each in names]
    assert paths(read(tmp_path / "a.csv", "video_id\nabc\ndef\n", root=f"{bucket.url}/v")) == urls[:2]
    assert (
        paths(read(tmp_path / "a.csv", "path\nx/abc\ny\\def.mp4\ny/é.mp4\n", root=f"{bucket.url}/v")) == urls
    )


def test_class_folders_under_a_prefix(bucket):
    for key in ("train/cat/a.mp4", "train/dog/b.mp4", "val/cat/c.mp4", ".hidden/d.mp4", "train/cat/e.txt"):
        bucket.put(f"pets/{key}", b"")
    for key in ("pets/out/manifest.jsonl", "pets/out/cat/a.mp4", "pets-2/cow/a.mp4"):
        bucket.put(key, b"")
    listing = remote(f"{bucket.url}/pets")
    assert [
        (row.path.removeprefix(listing.base), row.fields["label"], row.subset) for row in listing.rows
    ] == [
        ("/train/cat/a.mp4", "cat", "train"),
        ("/train/dog/b.mp4", "dog", "train"),
        ("/val/cat/c.mp4", "cat", "val"),
    ]


def test_a_video_folder_and_an_output_folder_under_a_prefix(bucket):
    for subset in ("train", "test"):
        bucket.put(f"hf/{subset}/a.mp4", b"")
        bucket.put(f"hf/{subset}/metadata.jsonl", json.dumps({"file_name": "a.mp4", "text": subset}).encode())
    found = read_manifests(f"{bucket.url}/hf/")
    assert [(each.name, each.rows[0].path, each.rows[0].subset) for each in found] == [
        (f"{each}/metadata.jsonl", f"{bucket.url}/hf/{each}/a.mp4", each) for each in ("test", "train")
    ]
    row = {"version": 1, "source": "x.mov", "output": "b/x.mp4", "status": "ok", "label": "cat"}
    bucket.put("out/manifest.jsonl", json.dumps(row).encode())
    (own,) = remote(f"{bucket.url}/out").rows
    assert (own.path, own.fields["label"]) == (f"{bucket.url}/out/b/x.mp4", "cat")


def test_a_signed_list_is_read_and_never_shown(bucket):
    bucket.put("a.csv", b"path,start,end\na b#1.mp4,1,2\n")
    url = bucket.http("a.csv")
    listing = remote(url)
    assert paths(listing)[0].endswith(f"/{bucket.name}/a%20b%231.mp4")
    assert listing.arguments == [("--manifest", url.partition("?")[0])]
    assert "Signature" not in repr(listing)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", f"path,label\n{SIGNED},3\n"),
        ("a.csv", f"path,label\n{SIGNED},3\nTotal,3\n"),
        ("a.csv", f"url,label\n{SIGNED},3\n"),
        ("a.csv", f"link,label\n{SIGNED},3\n"),
        ("a.csv", f"{SIGNED},3\n"),
        ("a.txt", f"From {SIGNED[:24]}?token=SECRET\n{SIGNED} 3\n"),
        ("a.tsv", f"video\tlabel\tnote\n{SIGNED}\t3\tsee ftp://me:SECRET@host/x\n"),
        (
            "a.json",
            json.dumps({"from": SIGNED, "rows": [{"video": SIGNED, "label": 3, "x": {"y": [SIGNED]}}]}),
        ),
    ],
)
def test_only_the_reader_gets_a_rows_secrets(tmp_path, name, content):
    listing = read(tmp_path / name, content)
    ((row, written),) = done = outputs(listing)
    assert (with_secrets(row.path), str(row.path)) == (SIGNED, BARE)
    labels = labels_for(listing, row, written)
    assert labels["label"] == 3
    assert (
        "SECRET" not in repr(listing) + repr(labels) + write_back(listing, done, tmp_path / "o").read_text()
    )


def test_a_message_that_quotes_a_cell_has_no_secrets(tmp_path):
    (fault,) = faults(read(tmp_path / "a.csv", f"path,start,end\na.mp4,1,2\n{SIGNED},{SIGNED},3\n"))
    assert "line 3" in fault
    assert "SECRET" not in fault
    with pytest.raises(UsageError, match="no column names") as caught:
        read(tmp_path / "a.jsonl", json.dumps({SIGNED: 1}))
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://www.youtube.com/watch?v=a-b&t=3s#x", None),
        ("https://h/a.mp4?st=3&expires=never", None),
        ("abfs://container@account.net/a.mp4", None),
        ("Is it http://h/a? Yes, mail me@h.", None),
        (SIGNED + "&versionId=7", BARE + "?versionId=7"),
        ("https://h/a?AWSAccessKeyId=A&Signature=B&Expires=1", "https://h/a"),
        ("https://h/a?sv=2020&se=1&sr=b&sp=r&sig=B%3D", "https://h/a"),
        ("https://h/a?Policy=A&Key-Pair-Id=B&Signature=C~_", "https://h/a"),
        ("https://h/a?id=4&api_key=A#access_token=B", "https://h/a?id=4"),
        ("https://token@h/a", "https://h/a"),
        ("s3://key:se/cr#et@bucket/a", "s3://bucket/a"),
        ("https://me:it's@h/a", "https://h/a"),
        ("See (https://h/a?v=1&amp;token=A), then stop.", "See (https://h/a?v=1), then stop."),
        ("['https://h/a?sig=A','https://h/b?sig=B']", "['https://h/a','https://h/b']"),
        ("https://h/a?sig=A;https://h/b?sig=B", "https://h/a;https://h/b"),
        (r'{"u": "https:\/\/me:A@h\/a?v=1\u0026sig=B"}', r'{"u": "https:\/\/h\/a?v=1"}'),
        ("https://h/go?v=1&to=https%3A%2F%2Fh%2Fa%3Fsig%3DA", "https://h/go?v=1"),
    ],
)
def test_credentials_go_and_ordinary_queries_stay(text, expected):
    assert without_credentials(text) == (expected or text)


def test_writing_back_into_a_store_replaces_only_its_own(bucket):
    bucket.put("in/a.mov", b"")
    listing = remote(bucket.put("in/a.txt", b"a.mov 3 1.0 2.0\n"))
    folder = f"{bucket.url}/out"
    for _ in range(2):
        assert write_back(listing, outputs(listing), folder) == f"{folder}/a.txt"
    assert bucket.get("out/a.txt") == b"0.mp4 3\n"
    with pytest.raises(OutputError, match="would replace the manifest itself"):
        check_write_back(listing, f"{bucket.url}/in/")
    with pytest.raises(OutputError, match=f"it was written from {bucket.url}/in/a.txt"):
        check_write_back(remote(bucket.put("else/a.txt", b"a.mov 4\n")), folder)
    bucket.put("out/a.txt", b"0.mp4 5\n")
    with pytest.raises(OutputError, match="or it was edited"):
        write_back(listing, outputs(listing), folder)
    with pytest.raises(UsageError, match="cannot be written to"):
        check_write_back(listing, bucket.http("out"))


def test_a_list_written_into_a_store_is_never_cut_twice(bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("VIDPREP_RETRIES", "0")
    listing = read(tmp_path / "a.csv", "path,start,end\na.mov,2,4\n")
    url = write_back(listing, outputs(listing), bucket.url)
    assert [(row.path, row.span) for row in remote(url).rows] == [(f"{bucket.url}/0.mp4", None)]
    note, _ = bucket.keys()
    bucket.inject("500", times=None, key=note)
    with pytest.raises(StorageError):
        remote(url)
