"""Builds ffmpeg's arguments. Nothing here touches a file, and nothing else uses ffmpeg-python."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import ffmpeg

from vidprep.encode.encoders import Options, encoder_for
from vidprep.encode.picture import Filter, OutputPicture, picture_filters, plan_picture
from vidprep.encode.profile import Profile
from vidprep.index.base import VideoInfo
from vidprep.media.audio_decode import LAYOUTS

_MUXERS = {"mp4": {"format": "mp4", "movflags": "+faststart"}, "mkv": {"format": "matroska"}}
_AUDIO_ENCODERS = {"aac": "aac", "flac": "flac", "opus": "libopus"}
_AUDIO_THAT_MP4_PLAYS = {"aac", "ac3", "alac", "eac3", "mp3", "opus"}
_AUDIO_PREROLL_SECONDS = 1
_LEAST_GAP_SECONDS = 0.002  # more than timestamps in milliseconds can be off
_OPUS_RATE = 48000  # at others, FFmpeg misstates the encoder's delay
_LEAST_IGNORED_RATE = 1000  # FFmpeg takes such a frame rate for a time base
_SOURCE, _OUTPUT = "\0source", "\0output"  # stand in for the paths, as ffmpeg-python takes only valid UTF-8


@dataclass(frozen=True, slots=True)
class Audio:
    tracks: Mapping[int, str]  # the codecs of those that are kept, by their number among the audio streams
    start_seconds: Fraction  # on the container's clock
    clock_is_broken: bool = False  # then ffmpeg repairs it, and `start_seconds` counts from the file's start
    duration_seconds: Fraction | None = None  # for a cut
    has_gaps: bool = False  # so its timestamps are followed closely, which would put seams into mere jitter
    #: The rate and channels of raw floats, already cut and on the frames' clock, that replace the source.
    raw: tuple[int, int] | None = None

    def is_copied(self, profile: Profile) -> bool:
        is_whole = not self.clock_is_broken and self.duration_seconds is None
        return is_whole and copies_audio(profile, self.tracks.values())


@dataclass(frozen=True, slots=True)
class Encode:
    """One run of ffmpeg."""

    source_path: str
    source: VideoInfo
    profile: Profile
    time_base: Fraction
    rate: Fraction
    threads: int
    piped: bool  # the frames come on stdin as NUT, and ffmpeg does not decode the video
    audio: Audio | None = None
    raw: bool = False  # write what the encoder would be given, as NUT

    @property
    def picture(self) -> OutputPicture:
        return plan_picture(self.profile, self.source.appearance)

    @property
    def filters(self) -> list[Filter]:
        return picture_filters(self.source.appearance, self.picture, piped=self.piped)


def encode_arguments(encode: Encode, output_path: str, analysis: Sequence[Filter] = ()) -> list[str]:
    """The arguments that follow the program's name. `analysis` gets a copy of the encoder's frames."""
    profile, timing = encode.profile, encode.source.timing
    if encode.piped:
        video = ffmpeg.input("pipe:0", format="nut")["v"]
        file = _open_for_audio(encode, encode.audio) if encode.audio else None
    else:
        # FFmpeg's HEVC decoder conceals damage in silence unless it is told not to.
        strict = {"err_detect:v": "explode"} if encode.source.setup.codec == "hevc" else {}
        file = _open(encode, timing.start_pts * timing.time_base, {"threads": encode.threads, **strict})
        video = file[str(encode.source.stream_index)]
    video, discarded = _filtered(video, encode.filters), []
    if analysis:
        copies = video.split()
        video, discarded = copies[0], [_discarded(_filtered(copies[1], analysis), encode)]
    options = {
        **({"c:v": "rawvideo", "format": "nut"} if encode.raw else _encoder_options(encode)),
        **encode.picture.colour_tags,
        **_timing_options(encode),
        "map_metadata": -1,
        "map_chapters": -1,
    }
    streams = [video]
    if file and encode.audio:
        is_all = encode.audio.raw or len(encode.audio.tracks) == encode.source.audio_streams
        streams += [file["a"]] if is_all else [file[f"a:{each}"] for each in encode.audio.tracks]
        options |= _audio_options(profile, encode.audio)
    flags = ["-filter_complex_threads", str(encode.threads)]
    if not (encode.audio and encode.audio.clock_is_broken):
        flags.append("-copyts")
    if not encode.piped:
        flags.append("-xerror")
    output = ffmpeg.merge_outputs(ffmpeg.output(*streams, _OUTPUT, **options), *discarded)
    urls = {_SOURCE: f"file:{encode.source_path}", _OUTPUT: f"file:{output_path}"}
    return [*flags, *(urls.get(each, each) for each in output.compile()[1:])]


def analysis_arguments(encode: Encode, filters: Sequence[Filter]) -> list[str]:
    """Runs piped frames through the filters, and encodes nothing."""
    output = _discarded(_filtered(ffmpeg.input("pipe:0", format="nut")["v"], filters), encode)
    return ["-filter_complex_threads", str(encode.threads), "-copyts", *output.compile()[1:]]


def trial_arguments(profile: Profile, encoders: int = 1) -> list[str]:
    """Encodes a few generated frames and keeps nothing, to learn whether the encoder takes the profile."""
    encoder = encoder_for(profile)
    depth = "10le" if profile.bit_depth == 10 else ""
    pixel_format = f"yuv{profile.chroma.replace('source', '420')}p{depth}"
    options = {"c:v": encoder.name, **encoder.options(profile, Fraction(25), 1), "pix_fmt": pixel_format}
    frames = ffmpeg.input("color=size=256x256:rate=25:duration=0.08", format="lavfi")
    arguments: list[str] = ffmpeg.output(*[frames] * encoders, "-", format="null", **options).compile()[1:]
    return arguments


def _filtered(video: Any, filters: Sequence[Filter]) -> Any:
    for name, options in filters:
        video = video.filter(name, **options)
    return video


def _discarded(video: Any, encode: Encode) -> Any:
    return ffmpeg.output(video, "-", format="null", **_timing_options(encode))


def _timing_options(encode: Encode) -> Options:
    time_base = f"{encode.time_base.numerator}:{encode.time_base.denominator}"
    return {"fps_mode:v": "passthrough", "enc_time_base:v": time_base}


def _encoder_options(encode: Encode) -> Options:
    profile, encoder = encode.profile, encoder_for(encode.profile)
    muxer = _MUXERS[profile.container]
    if encode.rate >= _LEAST_IGNORED_RATE and profile.container == "mp4":
        # The packets would have no duration, so the edit list would end before the last frame.
        muxer = {**muxer, "bsf:v": f"setts=pts=PTS:dts=DTS:duration=ceil({1 / encode.rate}/TB-0.001)"}
    return {"c:v": encoder.name, **encoder.options(profile, encode.rate, encode.threads), **muxer}


def _open(encode: Encode, start_seconds: Fraction, options: Options) -> Any:
    """Naming the demuxer and the protocol keeps a file's name from acting as a pattern or an address."""
    if start_seconds:
        options = {**options, "itsoffset": _seconds(-start_seconds)}
    return ffmpeg.input(_SOURCE, format=encode.source.container, protocol_whitelist="file", **options)


def _open_for_audio(encode: Encode, audio: Audio) -> Any:
    if audio.raw:
        return ffmpeg.input(_SOURCE, format="f32le", ar=audio.raw[0], ac=audio.raw[1])
    options: Options = {}
    seek_seconds = audio.start_seconds - _AUDIO_PREROLL_SECONDS
    if audio.duration_seconds is not None and not audio.clock_is_broken and seek_seconds > 0:
        options = {"seek_timestamp": 1, "ss": _seconds(seek_seconds), "noaccurate_seek": None}
    # Given an offset that cancels the file's start exactly, FFmpeg 5.1 moves the sound's own start to 0.
    return _open(encode, audio.start_seconds + Fraction(2, 10**6), options)


def copies_audio(profile: Profile, codecs: Collection[str]) -> bool:
    """Whether a whole video's sound, in streams of these codecs, is kept as it is."""
    fits = profile.container != "mp4" or _AUDIO_THAT_MP4_PLAYS.issuperset(codecs)
    return profile.audio == "keep" and fits and not (profile.audio_rate or profile.audio_channels)


def _audio_options(profile: Profile, audio: Audio) -> Options:
    if audio.is_copied(profile):
        return {"c:a": "copy", "avoid_negative_ts": "disabled"}
    # Resampling to the timestamps fills gaps with silence, so the sound stays in step in every player.
    filters = "aresample=async=1:first_pts=0"
    if audio.has_gaps:
        filters += f":min_hard_comp={_LEAST_GAP_SECONDS}"
    rate = profile.audio_rate or (_OPUS_RATE if profile.audio == "opus" else None)
    wanted = [f"sample_rates={rate}"] if rate else []
    if profile.audio_channels:
        filters += ":rematrix_maxval=1"  # so that the mix cannot clip
        wanted.append(f"channel_layouts={LAYOUTS[profile.audio_channels]}")
    if wanted:
        filters += f",aformat={':'.join(wanted)}"
    if audio.duration_seconds is not None:
        filters += f",atrim=end={_seconds(audio.duration_seconds)}"
    if profile.audio == "opus":
        filters += ",aformat=channel_layouts=mono|stereo|5.1|7.1"
    return {"c:a": _AUDIO_ENCODERS[profile.audio_codec], "filter:a": filters, "avoid_negative_ts": "disabled"}


def _seconds(value: Fraction) -> str:
    return f"{round(value * 10**6)}us"
