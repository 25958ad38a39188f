import os
from fractions import Fraction

import pytest

from tests.datasets.manifests.samples import clips, faults, put, read
from vidprep.datasets.manifests import labels_for, parse_columns
from vidprep.errors import UsageError

CLEAN = "path,start,end,label,score\na.mp4,16.3,20,dog,-0.5\nsub/b c.mp4,61,62.5,café,2\n"
SPELLINGS = {
    "bom": b"\xef\xbb\xbf" + CLEAN.encode(),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "pipes": CLEAN.replace(",", "|"),
    "padded": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".3", ",3").replace(".5", ",5"),
    "letter case": CLEAN.replace("path,start,end,label", "File Name,START,End,Label"),
    "titles": "Video\nExported on Monday,,,\n,,,,\n" + CLEAN,
    "title with a file name": "From a.mp4 and others\n" + CLEAN,
    "totals": CLEAN + "Total,77.3,82.5,,1.5\nChecked by Ann.\n",
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "margins": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "comments": "# made by hand\n" + CLEAN + "# old.mp4,1,2,cat,0\n",
    "joined files": CLEAN.replace("sub/", "\ufeffpath,start,end,label,score\nsub/"),
    "clock times": CLEAN.replace("16.3", "0:00:16.300").replace("61,", "01:01,").replace("62.5", "62.5 s"),
    "backslashes": CLEAN.replace("sub/", ".\\sub\\"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling_gives_the_clean_result(tmp_path, spelling):
    listing = read(tmp_path / "list.csv", SPELLINGS[spelling])
    assert clips(listing) == [("a.mp4", 16.3, 20), ("sub/b c.mp4", 61, 62.5)]
    assert listing.rows[0].span.start == Fraction(163, 10)
    assert [labels_for(listing, row, None) for row in listing.rows] == [
        {"label": "dog", "score": -0.5, "source_start": 16.3, "source_end": 20},
        {"label": "café", "score": 2, "source_start": 61, "source_end": 62.5},
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "title\n\npath,start,end\na.mp4,soon,2\n", "line 4: start 'soon' is no time"),
        ("a.csv", "path,start,end\na.mp4,3,2\n", "line 2: the clip ends at 2, which is not after"),
        ("a.csv", "path,start,end\na.mp4,-1,2\n", "line 2: start '-1' is negative"),
        ("a.csv", 'path,start,end\na.mp4,"1,234",2000\n', "line 2: start '1,234' could have decimals or"),
        ("a.csv", "path;start;end\na.mp4;0,5;1.234\n", "line 2: end '1.234' could have decimals or"),
        ("a.csv", "path,start_frame\na.mp4,1.5\n", "line 2: start_frame '1.5' is no frame number"),
        ("a.csv", "path,start,start_time\na.mp4,1,2\n", "line 2: start and start_time differ"),
        ("a.csv", "path,start,duration\na.mp4,1,2\n", "--column length=duration"),
        ("a.csv", "path,caption\na.mp4,one, two\n", "line 2: it has 3 cells for 2 columns"),
        ("a.csv", "path,label,label\na.mp4,x,y\n", "line 1: two columns are called 'label'"),
        ("a.csv", "path,label\na.mp4,café\n".encode("cp1252"), "line 2: it is not UTF-8"),
        ("a.csv", "path,label\ncafé.mp4,x\n".encode("cp1252"), "line 2: it is not UTF-8"),
        ("a.csv", "path,label\na.mp4,x\n".encode("utf-16-le"), "line 1: it is not UTF-8"),
        ("a.csv", "path,label\n", "it lists no videos"),
        ("a.csv", "", "it lists no videos"),
        ("a.csv", "who,what\nme,this\n", "--column path=NAME"),
        ("a.xlsx", b"PK\x03\x04", "save the sheet as CSV"),
        ("a.mp4", "", "it is a video"),
        ("a.parquet", b"PAR1 cut", "cannot be read as Parquet"),
        ("a.jsonl", '{"video": "a.mp4", "video": "b.mp4"}\n', "line 1: an object has 'video' twice"),
        ("a.json", '[\n{"video": "a.mp4"},\n{video: 1}]', "line 3: it is not JSON"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", '[{"video": "a.mp4", "x": ' + "[" * 600 + "]" * 600 + "}]", "nested too deeply"),
        ("a.txt", "a.mp4 0 1.0 -1.0\n", "line 1: end '-1.0' is negative"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_fault_is_named_with_its_line(tmp_path, name, content, message):
    with pytest.raises(UsageError) as caught:
        read(tmp_path / name, content)
    assert str(caught.value).startswith(str(tmp_path / name))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'path,start,text\na.mp4,1,"x\ny"\nb.mp4,1:75,z\n', "line 4: start '1:75' is no time"),
        ("a.csv", 'path,caption\na.mp4,"open\nb.mp4,x\n', "line 2: a quote is out of place"),
        ("a.csv", 'path,caption\na.mp4,"open\nb.mp4,6"\n', "line 2: a quote is out of place (it runs on"),
        ("a.csv", "path,label\na.mp4,x\n,y\n", "line 3: 'path' is empty"),
        ("a.jsonl", '{"video": "a.mp4"}\n\n{"video": \n', "line 3: it is not JSON"),
        ("a.json", '[{"video": "a.mp4"}, 3]', "item 2: it is no object"),
        ("a.csv", "path,start,end\nb.mp4,2,2\na.mp4,1,2\n", "line 2: the clip ends at 2"),
        ("a.csv", "path,caption\nb.mp4,one, two\na.mp4,one\n", "line 2: it has 3 cells"),
        ("a.csv", "path,label\nb.mp4,café\na.mp4,x\n".encode("cp1252"), "line 2: it is not UTF-8"),
        ("a.csv", 'id,start,text\nb,0,"Open\na,1,shut"\n', "line 2: a quote is out of place (it runs on"),
        ("a.txt", "a.mp4 0\nb.mp4,1\n", "line 2: ',' follows the path"),
        ("a.txt", "a 0 1##One.\nb 0 1 Two.\n", "line 2: it is not like"),
        ("a.json", '{"a": {"segments": [[0, 1], [2, 2]]}}', "item 1: the clip ends at 2"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_row_fails_alone(tmp_path, name, content, message):
    listing = read(tmp_path / name, content)
    (fault,) = faults(listing)
    assert len(listing.rows) == 1
    assert fault.startswith(f"{tmp_path / name}, {message}")


def test_lines_are_still_counted_after_stray_quotes(tmp_path):
    content = 'path,text\na.mp4,"x\ny"\nb.mp4,"open\nc.mp4,ok\nd.mp4,"a" b\ne.mp4,"p\nq"\nf.mp4,z\n'
    listing = read(tmp_path / "a.csv", content)
    assert [(row.line, row.fields["text"]) for row in listing.rows] == [
        (2, "x\ny"),
        (5, "ok"),
        (7, "p\nq"),
        (9, "z"),
    ]
    assert [each.line for each in listing.faults.found] == [4, 6]


def test_stray_quotes_swallow_no_rows_of_ids(tmp_path):
    content = 'video_id\tsentence\na\t"First.\nb\tThen.\nc\tDone."\nd\tAll.\n'
    assert [row.fields["sentence"] for row in read(tmp_path / "a.tsv", content).rows] == [
        '"First.',
        "Then.",
        'Done."',
        "All.",
    ]
    assert (
        "line 2: a quoted cell spans lines"
        in read(tmp_path / "a.csv", content.replace("\t", ",")).warnings[0]
    )


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("name", ["list.csv", "list.txt"])
@pytest.mark.parametrize("extension", ["", ".mkv"])
def test_columns_are_numbered_without_a_header(tmp_path, name, separator, extension):
    put(tmp_path / "v/abc.mkv"), put(tmp_path / "v/def.mkv")
    content = f"cat,v/abc{extension},1,2.5\ndog,v/def{extension},3,4\n".replace(",", separator)
    listing = read(tmp_path / name, content, columns={"label": "1", "path": "2", "start": "3", "end": "4"})
    assert clips(listing) == [("v/abc.mkv", 1, 2.5), ("v/def.mkv", 3, 4)]
    assert [labels_for(listing, row, None)["label"] for row in listing.rows] == ["cat", "dog"]
    assert listing.warnings == []


def test_whole_times_beside_a_frame_rate_are_warned_of(tmp_path):
    path = put(tmp_path / "a.jsonl", '{"video": "a.mp4", "segment": [30, 90], "fps": 25}\n')
    put(tmp_path / "a.mp4")
    assert "--column span_frame=segment, or else --column span=segment" in read(path).warnings[0]
    for role, unit in (("span_frame", "frames"), ("span", "seconds")):
        listing = read(path, columns={role: "segment"})
        assert (listing.rows[0].span.unit, listing.warnings) == (unit, [])


def test_names_are_found_in_the_bytes_that_the_disk_has(tmp_path):
    names = [os.fsdecode(b"caf\xe9.mp4"), "back\\slash.mp4", "cafe\u0301.mp4", "two\nlines.mp4"]
    for name in names:
        put(tmp_path / name)
    content = b'path\ncaf\xe9.mp4\nback\\slash.mp4\ncaf\xc3\xa9.mp4\n"two\nlines.mp4"\n'
    assert clips(read(tmp_path / "list.csv", content)) == [(name,) for name in names]


@pytest.mark.parametrize("start", ["1,200.5", "1.200,5", "1\xa0200,5", "20:00,5", "1.2005e3"])
def test_long_times_have_many_spellings(tmp_path, start):
    assert clips(read(tmp_path / "list.csv", f'path,start\na.mp4,"{start}"\n')) == [("a.mp4", 1200.5, None)]


def test_a_missing_start_is_warned_of(tmp_path):
    listing = read(tmp_path / "list.csv", "path,start,end,Split\na.mp4,NaN,2, Train\na.mp4,,,fold A\n")
    assert clips(listing) == [("a.mp4", 0, 2), ("a.mp4",)]
    assert "1 row cut from the first frame" in listing.warnings[0]
    assert [row.subset for row in listing.rows] == ["train", "fold A"]


def test_quotes_in_a_tsv_can_be_plain_text(tmp_path):
    listing = read(tmp_path / "list.tsv", 'video\ttext\na.mp4\t"Stop" he says\nb.mp4\t"Go\n')
    assert [row.fields["text"] for row in listing.rows] == ['"Stop" he says', '"Go']


def test_columns_can_be_named_numbered_or_turned_off(tmp_path):
    path = put(tmp_path / "list.csv", "Title\nclip,from,to,start,duration\nx,1,2,5,3\n")
    options = ["path=Clip", "START=from", "end=3"]
    assert clips(read(path, columns=parse_columns(options))) == [("x", 1, 2)]
    assert clips(read(path, columns={"path": "clip", "length": "duration"})) == [("x", 5, 8)]
    assert clips(read(path, columns={"path": "clip", "end": ""})) == [("x", 5, None)]
    assert clips(read(path, columns={"path": "clip", "start": ""})) == [("x",)]
    assert read(path, columns={"path": "clip", "start_frame": "from"}).rows[0].span.unit == "frames"
    with pytest.raises(UsageError, match="no such column; did you mean 'from'"):
        read(path, columns={"path": "clip", "start": "form"})


@pytest.mark.parametrize(
    ("options", "message"),
    [(["path"], "ROLE=NAME"), (["strat=a"], "did you mean 'start'"), (["end=a", "end=b"], "give it once")],
)
def test_a_wrong_column_option_is_refused(options, message):
    with pytest.raises(UsageError, match=message):
        parse_columns(options)
