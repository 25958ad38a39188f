"""A profile with every key decided and checked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, PlainValidator, ValidationError, model_validator

from vidprep.encode import values
from vidprep.encode.codecs import CODECS, Codec
from vidprep.errors import ProfileError, UsageError, suggest
from vidprep.media.format import UNTAGGED_MATRICES

FORMAT_VERSION = 1
SCALERS = ("bicubic", "lanczos", "spline", "area", "bilinear")  # as libswscale names them; the default first

read_codec = values.choice(
    *CODECS,
    aliases={"avc": "h264", "x264": "h264", "libx264": "h264", "svtav1": "av1", "libsvtav1": "av1"}
    | dict.fromkeys(("h265", "x265", "libx265"), "hevc"),
)
read_structure = values.choice("flat", "pyramid", "adaptive")
_read_encoder = values.choice("software", "nvenc", "auto")
_read_depth = values.choice(8, 10, "source", aliases={"8bit": 8, "10bit": 10})
_read_chroma = values.choice("420", "422", "444", "source")
_read_audio = values.choice(
    "drop", "keep", "aac", "opus", aliases={"false": "drop", "no": "drop", "true": "keep", "yes": "keep"}
)
_read_channels = values.choice(1, 2, 6, 8, aliases={"mono": 1, "stereo": 2, "51": 6, "71": 8})
_read_container = values.choice("mp4", "mkv", aliases={"matroska": "mkv"})
_read_count = values.whole_number(1, 1_000_000)

_SAMPLE_RATES = {
    "aac": (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 64000, 88200, 96000),
    "opus": (48000,),  # the only rate that it decodes to
}

# Raw options that would undo what a key promises, and that key.
_KEYS_BEHIND_OPTIONS = {
    **dict.fromkeys(("g", "keyint", "min-keyint", "keyint-min", "intra-period"), "gop"),
    **dict.fromkeys(("scenecut", "sc-threshold", "scd", "open-gop", "irefresh-type", "intra-refresh"), "gop"),
    **dict.fromkeys(("bf", "bframes", "hierarchical-levels"), "b_frames"),
    **dict.fromkeys(("b-adapt", "b-pyramid", "pred-struct"), "structure"),
    **{key: key for key in ("crf", "bitrate", "preset", "fps")},
}


@dataclass(frozen=True, slots=True)
class Derivation:
    """How a profile follows from a built-in one. Profiles are equal whatever their derivations."""

    builtin: str | None = field(default=None, compare=False)
    #: The files and overrides on top of it, in order.
    layers: tuple[Mapping[str, Any], ...] = field(default=(), compare=False)
    #: The settings that came of them. A copy that has other settings is not derived this way.
    settings: Mapping[str, object] | None = field(default=None, compare=False)


class Profile(BaseModel):
    """How to encode, with every key decided. `load_profile` makes one.

    Besides these keys, a profile file can have `version: 1` and `extends`, which names a built-in profile, a
    path from that file, or a URL.

    Attributes:
        name: That of the built-in profile or the file.
        description: A line for people to read.
        codec: `h264`, `hevc`, `av1` or `ffv1`. It is required, unless the profile `extends` another.
        encoder: `software` (the default: x264, x265 or SVT-AV1), `nvenc`, or `auto` for NVENC where it
            starts.
        crf: Lower is better: 1 to 51 for H.264, 0 to 51 for HEVC, and 1 to 63 for AV1.
        bitrate: In place of `crf`, as `800k` or `2.5M`.
        preset: `ultrafast` to `veryslow`, or for AV1 13 (the fastest) to 0.
        gop: Frames from one keyframe to the next. GOPs are always fixed and closed.
        structure: What B-frames refer to: only keyframes and P-frames (`flat`, not in AV1), other B-frames
            too (`pyramid`), or whatever the encoder finds smallest (`adaptive`).
        b_frames: B-frames in a run: 0 to 16, or for AV1 7, 15 or 31.
        bit_depth: `8`, `10` or `source`.
        chroma: `420`, `422`, `444` or `source`. AV1 takes only `420`.
        short_side: Shrinks the shorter side to this, and never enlarges.
        size: Exactly `WIDTHxHEIGHT`, or a square's side.
        fit: How `size` meets another shape: `crop` the centre (the default), or `pad` with black.
        scaler: The filter that resizes: `bicubic` (the default), `lanczos`, `spline`, `area` or `bilinear`.
        fps: Such as `10`, `0.5` or `30000/1001`, which `29.97` also means. By default every frame is kept.
        untagged_matrix: `bt601` or `bt709`, for sources with no colour tag. By default the size decides.
        deinterlace: Whether interlaced sources are deinterlaced, with one frame out for each frame in.
        audio: `drop` (the default), `aac`, `opus`, or `keep`, which copies the sound if the container plays
            it and otherwise encodes it.
        audio_rate: Such as `16000`. The sound is then always encoded. By default it is the source's.
        audio_channels: Such as `mono` or `2`, with the same effect and default as `audio_rate`.
        container: `mp4` or `mkv`. FFV1 takes only `mkv`.
        options: The encoder's own, as for `-x264-params`, or ffmpeg's for FFV1 and NVENC. They are tried on
            two generated frames first, since encoders only warn of an option that they do not know.
        all_intra: `true` is the same as `gop: 1`.
        max_pictures: The most pictures that vidprep's reader may decode for a frame. An output that needs
            more fails. By default it follows from the structure.
        stated_max_pictures: `max_pictures`, if the profile gave it.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    description: str = ""
    codec: Annotated[Literal["h264", "hevc", "av1", "ffv1"], PlainValidator(read_codec)]
    encoder: Annotated[Literal["software", "nvenc", "auto"], PlainValidator(_read_encoder)] = "software"
    crf: Annotated[float | None, PlainValidator(values.number)] = None
    bitrate: Annotated[int | None, PlainValidator(values.bits_per_second)] = None
    preset: Annotated[str | None, PlainValidator(values.word)] = None
    gop: Annotated[int, PlainValidator(_read_count)]
    structure: Annotated[str | None, PlainValidator(read_structure)] = None
    b_frames: Annotated[int, PlainValidator(values.whole_number(0, 31))] = 0
    bit_depth: Annotated[Literal[8, 10, "source"], PlainValidator(_read_depth)]
    chroma: Annotated[str, PlainValidator(_read_chroma)]
    short_side: Annotated[int | None, PlainValidator(values.whole_number(2, values.MAX_SIDE))] = None
    size: Annotated[tuple[int, int] | None, PlainValidator(values.frame_size)] = None  # width, height
    fit: Annotated[Literal["crop", "pad"], PlainValidator(values.choice("crop", "pad"))] = "crop"
    scaler: Annotated[str, PlainValidator(values.choice(*SCALERS))] = SCALERS[0]
    fps: Annotated[Fraction | None, PlainValidator(values.frame_rate)] = None
    untagged_matrix: Annotated[str | None, PlainValidator(values.choice(*UNTAGGED_MATRICES))] = None
    deinterlace: Annotated[bool, PlainValidator(values.switch)]
    audio: Annotated[Literal["drop", "keep", "aac", "opus"], PlainValidator(_read_audio)] = "drop"
    audio_rate: Annotated[int | None, PlainValidator(values.sample_rate)] = None
    audio_channels: Annotated[int | None, PlainValidator(_read_channels)] = None
    container: Annotated[Literal["mp4", "mkv"], PlainValidator(_read_container)]
    options: Annotated[dict[str, str], PlainValidator(values.encoder_options)] = {}
    stated_max_pictures: Annotated[int | None, PlainValidator(_read_count)] = None
    _derivation: Derivation = Derivation()

    @property
    def all_intra(self) -> bool:
        return self.gop == 1

    @property
    def audio_codec(self) -> str:
        """That of sound which is not copied."""
        return self.audio if self.audio in _SAMPLE_RATES else "aac" if self.container == "mp4" else "flac"

    @property
    def max_pictures(self) -> int:
        """The most pictures that vidprep's reader decodes for any frame. Other readers decode up to `gop`."""
        return self.stated_max_pictures or self._structural_bound()

    def settings(self) -> dict[str, object]:
        """All that decides the output, as JSON values that read back as this profile."""
        found = {key: getattr(self, key, None) for key in KEYS if key not in ("description", "all_intra")}
        found.update(
            size=self.size and "{}x{}".format(*self.size),
            fit=self.size and self.fit,
            scaler=None if self.scaler == SCALERS[0] else self.scaler,
            fps=self.fps and str(self.fps),
            options=self.options or None,
        )
        if self.audio == "drop":
            found.update(audio_rate=None, audio_channels=None)
        if self.all_intra or self.structure == "adaptive":
            found.update(b_frames=None, structure=None if self.all_intra else self.structure)
        return {key: value for key, value in found.items() if value is not None}

    def _structural_bound(self) -> int:
        if self.structure is None:
            return self.gop
        # NVENC chooses its references itself. In H.264 a frame's needs follow from the frame types alone.
        if self.encoder != "software" and self.codec != "h264":
            return self.gop
        codec = CODECS[self.codec]
        if not codec.keeps_structure(self.preset or "", self.bit_depth):
            return self.gop
        return min(self.gop, codec.structures[self.structure](self.gop, self.b_frames))

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        codec = CODECS[self.codec]
        if codec.is_lossless:
            self._check_lossless(codec)
        else:
            self._check_lossy(codec)
        _require("chroma", self.chroma, codec.chromas, codec.label)
        _require("container", self.container, codec.containers, codec.label)
        if self.audio_rate and self.audio_codec in _SAMPLE_RATES:
            _require("audio_rate", self.audio_rate, _SAMPLE_RATES[self.audio_codec], self.audio_codec)
        if self.size and self.short_side:
            raise UsageError("size and short_side exclude each other", "keep one")
        for name in self.options:
            if key := _KEYS_BEHIND_OPTIONS.get(name.lower().replace("_", "-").removeprefix("no-")):
                raise UsageError(f"options: '{name}' is set by the profile", f"use its key '{key}' instead")
        if self.max_pictures < self._structural_bound():
            raise UsageError(
                f"max_pictures: {self.max_pictures} is impossible with gop {self.gop} in this structure",
                f"the nearest is {self._structural_bound()}, or shorten the GOP",
            )
        return self

    def _check_lossless(self, codec: Codec) -> None:
        for key in ("crf", "bitrate", "preset", "structure", "b_frames"):
            if key in self.model_fields_set:
                raise UsageError(f"{key}: {codec.label} is lossless and all-intra", "leave it out")
        _require("gop", self.gop, [1], codec.label)
        _require("encoder", self.encoder, ["software", "auto"], codec.label)

    def _check_lossy(self, codec: Codec) -> None:
        assert codec.crf_range is not None
        if self.crf is not None and self.bitrate is not None:
            raise UsageError("crf and bitrate exclude each other", "keep one")
        if self.crf is not None:
            least, most = codec.crf_range
            nearest = min(max(round(self.crf) if codec.whole_crf else self.crf, least), most)
            if nearest != self.crf:
                raise UsageError(
                    f"crf: {codec.label} takes {'whole numbers from ' * codec.whole_crf}{least} to {most}, "
                    f"not {self.crf}",
                    f"the nearest is {nearest}",
                )
        _require("preset", self.preset, codec.presets, codec.label)
        _require("structure", self.structure, codec.structures, codec.label)
        _require("b_frames", self.b_frames, codec.b_frames, codec.label)
        if self.size and self.chroma != "444" and any(side % 2 for side in self.size):
            even = "x".join(str(side - side % 2) for side in self.size)
            raise UsageError("size: subsampled chroma needs even sides", f"the nearest is {even}")
        if self.encoder == "nvenc":
            _require("chroma", self.chroma, ["420"], "NVENC")
            if self.codec == "h264":
                _require("bit_depth", self.bit_depth, [8], "H.264 on NVENC")


#: What a profile can say, besides `version` and `extends`.
KEYS = (
    *(key for key in Profile.model_fields if key not in ("name", "stated_max_pictures")),
    "all_intra",
    "max_pictures",
)


def make_profile(name: str, keys: Mapping[str, Any], origin: str) -> Profile:
    """Fills in the codec's defaults and checks the result. `origin` starts any error message."""
    fields = dict(keys)
    if "max_pictures" in fields:
        fields["stated_max_pictures"] = fields.pop("max_pictures")
    defaults = dict(CODECS[fields["codec"]].defaults)
    if "bitrate" in fields:
        defaults.pop("crf", None)
    try:
        return Profile.model_validate({"name": name, **defaults, **fields})
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{key}: ".removeprefix("stated_") for key in first["loc"][:1])
        raised = first.get("ctx", {}).get("error")  # by one of our validators
        cause, remedy = (
            (raised.cause, raised.remedy) if isinstance(raised, UsageError) else (first["msg"], None)
        )
        raise ProfileError(where + cause, remedy, path=origin) from None


def _require(key: str, value: object, allowed: Iterable[Any], taker: str) -> None:
    choices = list(allowed)
    if value in choices:
        return
    if isinstance(value, int):
        remedy = f"the nearest is {min(choices, key=lambda each: abs(each - value))}"
    else:
        remedy = suggest(str(value), map(str, choices))
    raise UsageError(f"{key}: {taker} does not take '{value}'", remedy)
