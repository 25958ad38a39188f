"""What a file's name says that it is."""

import enum
import re

from vidprep.storage.image_names import is_image_name

#: A file that is named outright can be called anything.
_VIDEO = """
.264 .265 .3g2 .3gp .3gp2 .3gpp .amv .apng .asf .av1 .avi .dav .divx .dv .f4v .flv .gif .h263 .h264 .h265
.hevc .insv .ivf .m1v .m2p .m2t .m2ts .m2v .m3u8 .m4v .mj2 .mjpeg .mjpg .mk3d .mkv .mod .mov .mp4 .mpe .mpeg
.mpg .mts .mxf .nut .obu .ogm .ogv .osv .qt .rm .rmvb .tod .trp .ts .vob .vro .webm .wmv .wtv .y4m
"""
VIDEO_EXTENSIONS = frozenset(_VIDEO.split())
_GOPRO_MAX = ".360"  # kept apart, since manifests are searched for the others, and 12.360 is a time
#: Searches of release 0.1 passed these over.
_FOUND_SINCE_RELEASE = """
.360 .3gp2 .3gpp .amv .apng .av1 .dav .h263 .insv .m2p .mj2 .mjpg .mpe .osv .tod .trp .vro .webp .wtv
"""
LATER_EXTENSIONS = frozenset(_FOUND_SINCE_RELEASE.split())
_PROXY_EXTENSIONS = (".lrv", ".lrf")
_ARCHIVE = re.compile(r".*\.(zip|tar|tgz|gz|bz2|xz|zst|7z|rar|iso|z\d\d)(\.\w{2,3}|\.part\w*)?", re.I | re.S)

_NO_VIDEO = """
md rst txt pdf doc docx rtf html htm tex bib cff log nfo url description
csv tsv json jsonl ndjson parquet arrow xls xlsx xml yaml yml toml ini cfg conf list lst label labels ann
srt vtt ass ssa sub idx sbv ttml lrc smi
thm ico svg heic heif insp xmp aae
vpidx ffindex index db sqlite md5 sha1 sha256 sfv crc lock torrent metadata
bdm bdmv cpi clpi mpl mpls ifo bup moi pgi bim smil modd moff
wav mp3 m4a aac flac opus wma aif aiff ac3
py pyc ipynb sh bat m c cpp h js css
"""
_NO_VIDEO_EXTENSIONS = frozenset(f".{each}" for each in _NO_VIDEO.split())
_NO_VIDEO_NAME = re.compile(
    r"(readme|licen[cs]e|copying|notice|authors|citation|changelog|version|manifest|makefile|dockerfile"
    r"|checksums|(md5|sha\d+)sums?|_success)\b[^.]*|.*\.(csv|tsv|jsonl?|txt|xml)\.(gz|bz2|xz|zst)",
    re.IGNORECASE,
)
_EXTENSION = re.compile(r"\.[a-z0-9]{1,10}")


class FileKind(enum.IntEnum):
    NO_DATA = 0  # a document, labels, subtitles, sound, an index, or a hidden file
    VIDEO = enum.auto()
    IMAGE = enum.auto()
    WEBP = enum.auto()  # either of those, as only its content tells
    UNKNOWN = enum.auto()
    FOLDER = enum.auto()
    BROKEN_LINK = enum.auto()


def is_video_name(name: str) -> bool:
    """Names that start with a dot are hidden, as macOS's `._` files and our own temporary ones are."""
    extension = name[name.rfind(".") :].lower()
    if extension == _GOPRO_MAX:
        return any(map(str.isalpha, name)) and not name.startswith(".")
    if extension == ".insv" and _is_proxy(name):
        return False
    return extension in VIDEO_EXTENSIONS and not name.startswith(".")


def kind_by_name(name: str) -> FileKind:
    if is_video_name(name):
        return FileKind.VIDEO
    extension = name[name.rfind(".") :].lower()
    if is_image_name(name):
        return FileKind.WEBP if extension == ".webp" else FileKind.IMAGE
    is_no_data = extension in _NO_VIDEO_EXTENSIONS or name.startswith(".") or _NO_VIDEO_NAME.fullmatch(name)
    return FileKind.NO_DATA if is_no_data else FileKind.UNKNOWN


def noun_for(name: str) -> str:
    """What a report calls a file that may hold video, but is not searched for."""
    extension = name[name.rfind(".") :].lower()
    if _is_proxy(name):
        return f"{extension} camera preview"
    if _ARCHIVE.fullmatch(name):
        return "archive"
    return f"{extension} file" if _EXTENSION.fullmatch(extension) else "extensionless file"


def _is_proxy(name: str) -> bool:
    """A low-resolution copy that GoPro, DJI and Insta360 cameras record beside each video."""
    lower = name.lower()
    return lower.endswith(_PROXY_EXTENSIONS) or (lower.startswith("lrv_") and lower.endswith(".insv"))
