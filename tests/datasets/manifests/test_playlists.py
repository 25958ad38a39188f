from vidprep.datasets.manifests import read_manifests


def test_the_segments_of_a_playlist_are_no_videos_of_a_folder(tmp_path):
    (tmp_path / "run/parts").mkdir(parents=True)
    for name in ("0.ts", "parts/1.ts", "other.ts"):
        (tmp_path / "run" / name).touch()
    (tmp_path / "run/a.m3u8").write_text(
        "#EXTM3U\n#EXTINF:1,\n0.ts\n#EXTINF:1,\nparts/1.ts\n#EXT-X-ENDLIST\n"
    )
    (listing,) = read_manifests(tmp_path)
    assert [row.path for row in listing.rows] == [f"{tmp_path}/run/a.m3u8", f"{tmp_path}/run/other.ts"]

    (tmp_path / "other").mkdir()
    (tmp_path / "other/metadata.csv").write_text("file_name\nb.mp4\n")
    assert "2 videos left out" in read_manifests(tmp_path)[0].warnings[-1]
