import json
import pickle

import pytest

from vidprep.storage import pickling
from vidprep.storage.locations import (
    base_name,
    common_folder,
    join,
    location_of,
    parent,
    relative,
    unsigned_query,
    with_secrets,
    without_secrets,
)


@pytest.mark.parametrize("password", ["secret", "se/cret", "se?cret", "se#cret", "se@cret", "[secret"])
def test_no_part_of_a_password_is_kept(password):
    assert without_secrets(f"http://me:{password}@127.0.0.1:1/a.mp4?key=secret") == "http://127.0.0.1:1/a.mp4"
    assert without_secrets(f"sftp://me:{password}@host/a.mp4") == "sftp://host/a.mp4"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("http://[::1]:1/@me/a.mp4#secret", "http://[::1]:1/@me/a.mp4"),
        ("HTTPS://token@host/a.mp4?X-Amz-Signature=secret", "https://host/a.mp4"),
        ("az://videos/a.mp4?sv=1&sig=secret", "az://videos/a.mp4"),
        ("simplecache::ftp://me:secret@host/a.mp4", "simplecache::ftp://host/a.mp4"),
        ("abfs://videos@account/a.mp4", "abfs://videos@account/a.mp4"),
        ("s3://bucket/why? #1.mp4", "s3://bucket/why? #1.mp4"),
        ("s3://bucket/watch?v=1.mp4", "s3://bucket/watch?v=1.mp4"),
        ("s3://bucket/a.mp4?Expires=1&Signature=secret", "s3://bucket/a.mp4"),
    ],
)
def test_a_locations_text_has_no_secrets_and_they_are_not_lost(url, shown):
    location = pickle.loads(pickling.dumps(location_of(url)))
    assert (f"{location}", repr(location), json.dumps(location)) == (shown, repr(shown), json.dumps(shown))
    assert with_secrets(location).lower() == url.lower()


def test_urls_that_differ_in_their_queries_stay_apart():
    first, second = (location_of(f"https://host/a.mp4?v={each}") for each in (1, 2))
    assert len({first, second, location_of("https://host/a.mp4?v=1")}) == 2
    pages = [str(location_of(f"https://host/get?id={n}&Signature={s}")) for n, s in ("1a", "1b", "2a")]
    assert pages[0] == pages[1] != pages[2]


def test_a_parameter_is_part_of_a_signature_only_beside_one():
    assert unsigned_query("https://host/get?ss=10&policy=low&sig=1") == "ss=10&policy=low"
    assert unsigned_query("https://host/get?id=1&sv=2&ss=b&st=3&sig=4") == "id=1"
    assert unsigned_query("https://host/get?st=1&Policy=2&Signature=3&Key-Pair-Id=4") == "st=1"


def test_names_are_joined_and_split_as_each_store_spells_them():
    web = join(location_of("https://host/my%20set/list.csv?sig=1"), "../clips/a #1.mp4")
    assert with_secrets(web) == "https://host/my%20set/clips/a%20%231.mp4?sig=1"
    assert (base_name(web), relative(web, "https://host/")) == ("a #1.mp4", "my set/clips/a #1.mp4")
    assert join("s3://bucket/", "a%20b", "c.mp4") == "s3://bucket/a%20b/c.mp4"
    assert parent("s3://bucket/a.mp4") == parent("s3://bucket") == "s3://bucket"
    assert relative("s3://bucket/ab/c.mp4", "s3://bucket/a") is None
    assert relative("https://host/a/%2e%2e/%2Fb.mp4", "https://host/a") == "%2E%2E/%2Fb.mp4"
    assert location_of("file:///my%20set/a.mp4") == "/my set/a.mp4"


def test_a_common_folder_lies_in_one_store():
    assert common_folder(["s3://bucket/a/b", "s3://bucket/a/c/"]) == "s3://bucket/a"
    assert common_folder(["/a/b", "/c"]) == "/"
    assert common_folder(["s3://bucket/a", "s3://other/a"]) is None
    assert common_folder(["/a", "s3://bucket/a"]) is None
