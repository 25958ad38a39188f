"""`tradeoff`: size against read cost, measured on a sample of the user's videos at equal quality."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction

from vidprep.advise.comparison import Comparison
from vidprep.advise.measure.budget import DEFAULT_BUDGET, SHARE_FOR_ALL, share_for_searching
from vidprep.advise.measure.candidates import gather_candidates
from vidprep.advise.measure.crop import Bounds, parse_crop
from vidprep.advise.measure.method import Method, Step
from vidprep.advise.measure.results import Demands, compare
from vidprep.advise.measure.search import DEFAULT_QUALITY, parse_target
from vidprep.advise.measure.sizing import Resize, is_size_free, likely_resizes, search_size
from vidprep.advise.measure.study import Study, open_study
from vidprep.advise.report.page import checked_report_path, write_report
from vidprep.advise.sources import find_videos, with_sizes
from vidprep.aliases import renamed
from vidprep.datasets.inputs import Manifests, Paths, open_manifests
from vidprep.drift.loading import ModelLike, check_train_size
from vidprep.encode.library import load_profile, with_shortcuts
from vidprep.encode.profile import Profile
from vidprep.encode.program import settle_encoder
from vidprep.errors import UsageError
from vidprep.hardware import resolve_gpus
from vidprep.index.lookup import resolve_index_dir
from vidprep.read.patterns import Pattern, parse_pattern
from vidprep.storage.locations import StrPath
from vidprep.text import parse_seconds

_SHARE_FOR_SIZES = 0.6


@renamed(profiles="profile", gops="gop", codecs="codec")
def tradeoff(
    inputs: Paths = (),
    *,
    manifest: Manifests = (),
    profile: StrPath | Profile | Iterable[StrPath | Profile] = (),
    gop: int | Iterable[int] = (),
    codec: str | Iterable[str] = (),
    with_defaults: bool = False,
    overrides: Mapping[str, object] | None = None,
    fps: float | str | Fraction | None = None,
    short_side: int | None = None,
    quality: str = DEFAULT_QUALITY,
    pattern: str | Pattern = "frame",
    model: ModelLike | None = None,
    train_size: int | None = None,
    size: int | None = None,
    crop: int | None = None,
    scale: Bounds | None = None,
    ratio: Bounds | None = None,
    gpu: str | Iterable[str] | None = None,
    samples_per_second: float | None = None,
    price_per_tb: float | None = None,
    report: StrPath | None = None,
    budget: str | float = DEFAULT_BUDGET,
    segments: int | None = None,
    seed: int = 0,
    root: StrPath | None = None,
    jobs: int | None = None,
    cache_dir: StrPath | None = None,
    index_dir: StrPath | None = None,
    ffmpeg: StrPath | None = None,
    on_progress: Callable[[Step], None] | None = None,
) -> Comparison:
    """Encodes a sample of the inputs with each candidate, and projects size and read cost to all of them.

    Args:
        inputs: Files, folders or URLs. Nothing is written beside them.
        manifest: Manifests of videos, as paths or from `read_manifests`. If they name clips, the candidates
            are measured on those as `transcode` cuts them; the source's size stays that of the whole videos.
        profile: The candidates: names, files or profiles. By default the training profiles, "x264-g2" and
            "lerobot" (SVT-AV1 with a GOP of 2). The source, as it is and indexed, is always one.
        gop: Plain GOP lengths to sweep.
        codec: The sweep's codecs. By default h264, hevc and av1.
        with_defaults: Keep the default candidates beside `profile` and `gop`.
        overrides: Profile keys to change in every candidate.
        fps: Keep the frames on screen at this rate.
        short_side: Shrink the shorter side to this.
        quality: The target for which each candidate's CRF is searched: "vmaf:93", "psnr:40" or "drift:0.03";
            or "profile" to keep each one's own CRF. A candidate that stays under it wins no verdict.
        pattern: How a sample is read, such as "frame" or "clip:8x4".
        model: What drift is measured with, as in `compare`; facebook/dinov2-small by default. With another
            `quality` it only adds the drift column. It is loaded before anything is encoded.
        train_size: The side of the model's input. Quality is judged there, and the frame size is searched. It
            is also the default for `size` and `crop`.
        size: The shorter side that training resizes to, as in `VideoDataset`. Reads are timed with it and the
            next three arguments, or else as whole frames.
        crop: The side of training's square crop.
        scale: The bounds of a random resized crop's share of the area. It needs PyTorch.
        ratio: The bounds of its width over its height.
        gpu: Say which candidates these GPUs decode.
        samples_per_second: Also give the cores that this rate needs.
        price_per_tb: Also give the cost, at this price a month.
        report: An HTML file or URL to write. It works offline, and has charts, each candidate's profile, and
            the same crop of each one's worst frame.
        budget: The most time to measure for: seconds, or text such as "5m".
        segments: How many to draw. By default the budget decides.
        seed: Decides which parts of the videos are drawn.
        root: Where relative paths start.
        jobs: Files at once. By default the CPUs decide.
        cache_dir: A local folder for up to 4 GB of trial encodes, which later runs use again. Defaults to
            VIDPREP_CACHE_DIR, or ~/.cache/vidprep.
        index_dir: Where the indexes are kept. Defaults to VIDPREP_INDEX_DIR.
        ffmpeg: The program to run. Defaults to VIDPREP_FFMPEG, or one that is found.
        on_progress: Gets a `Step` as the measuring advances.

    Returns:
        Each candidate's size, quality and read time, and a verdict.

    Raises:
        UsageError: An argument is not valid.

    Note: Method
        Files are drawn in proportion to their bytes, and busy parts of a file are likelier; weights undo
        both. A segment has 34 frames, or up to 68 to hold the longest GOP. A larger budget narrows the range
        of the sizes. Copied sound is counted, and re-encoded sound at 128 kbit/s.

        Without `train_size`, PSNR, SSIM (both of the luma) and VMAF are FFmpeg's, against the frames that the
        encoder was given, so candidates of different sizes cannot be compared. Drift is always against the
        source at its own resolution. When time is short, VMAF is taken of one frame in 5, and drift of one in
        5 or 11. The model is timed first, so a much slower machine draws a smaller sample from the same seed.
        A cached drift is used only if the model gives the very same features for the source.

        Reads open the file for each sample, on one thread, from the page cache, with the candidates
        interleaved.

    Note: Judging at the training size
        With `train_size`, every measure compares the centred square that the model is fed with the same
        square of the source at its own resolution, so what shrinking loses counts. Tone mapping,
        deinterlacing, and a profile's crop or padding count as no loss. Training's crop enlarges the picture,
        so the judged square shrinks with it: to 224/256 of the shorter side with `size=256`, and to the mean
        crop's side with `scale`. The same target then takes more bytes. `compare` always judges the largest
        square.

        The first candidate with no size of its own is tried at several short sides (for 224: 224, 256, 288,
        320, 360, 448 and up to the source's), for as long as a neighbour has a smaller product of size and
        read time. At the best side, lanczos and bilinear are tried against bicubic. The other such candidates
        get that side and scaler, and those that you named are also measured as they are. Setting
        `short_side`, the key `size` or `quality="profile"` turns the search off, and the key `scaler` its
        second step.

    Note: Videos in a store
        Only the drawn files are opened, and up to 16 to size the sample. Of an indexed video, only the
        measured parts are fetched. One without an index is read through once, and its index is kept in
        `cache_dir`. Requests are left out of the source's read time; `diagnose` measures the store. If a
        manifest has more than 256 URLs of unknown size, 256 are looked up, and the others count at their
        mean.
    """
    for name, value in (("samples_per_second", samples_per_second), ("price_per_tb", price_per_tb)):
        if value is not None and not 0 <= value < float("inf"):
            raise UsageError(f"{name}={value} is not valid", "give a number from 0")
    check_train_size(train_size)
    overrides = with_shortcuts(overrides, fps, short_side)
    method = Method(
        target=parse_target(quality),
        pattern=parse_pattern(pattern),
        budget_seconds=parse_seconds(budget, "--budget"),
        crop=parse_crop(train_size, size, crop, scale, ratio),
        train_size=train_size,
        seed=seed,
        segments=segments,
        jobs=jobs,
        cache_dir=cache_dir,
        index_dir=resolve_index_dir(index_dir),
        ffmpeg=os.fspath(ffmpeg) if ffmpeg else None,
        on_progress=on_progress or (lambda step: None),
    )
    if method.target and "crf" in map(str.lower, overrides):
        raise UsageError(f"the CRF is searched to meet {method.target}", "to set it, add --quality profile")
    demands = Demands(resolve_gpus(gpu).gpus if gpu else (), samples_per_second, price_per_tb)
    report = checked_report_path(report)
    named = [profile] if isinstance(profile, str | os.PathLike | Profile) else list(profile)
    gops, codecs = [gop] if isinstance(gop, int) else list(gop), [codec] if isinstance(codec, str) else codec
    candidates = gather_candidates(named, gops, codecs, overrides, with_defaults=with_defaults)
    encodings = [settle_encoder(each, ffmpeg) for each in candidates]
    videos = with_sizes(find_videos(inputs, open_manifests(manifest, root), root))
    method = method.with_model(model)
    free = [each for each in candidates if is_size_free(each, method)]
    if not (named or gops):  # at the sources' size, one of the defaults shows what shrinking gains
        encodings = [each for each in encodings if each[0].name not in (other.name for other in free[1:])]
    resizes = likely_resizes(method) if free else []
    likely = [*(each for each, _ in encodings), *(_resized(free[0], each) for each in resizes)]
    likely += [_resized(each, resizes[0]) for each in free[1:]]
    share = share_for_searching(likely)
    with open_study(videos, likely, method) as study:
        if free:
            keeps_scaler = "scaler" in (*map(str.lower, overrides), *free[0].settings())
            resize = _best_resize(study, free[0], keeps_scaler, study.at(share * _SHARE_FOR_SIZES))
            encodings += [settle_encoder(_resized(each, resize), ffmpeg) for each in free]
        study.search(list({each[0].name: each for each in encodings}.values()), study.at(share))
        reads = study.time_reads(study.at(SHARE_FOR_ALL))
        comparison = Comparison.of(study, compare(study, reads, demands))
        if report is not None:
            method.on_progress(Step("Drawing the report", 0, 1))
            write_report(report, comparison, study)
    return comparison


def _best_resize(study: Study, profile: Profile, keeps_scaler: bool, deadline: float) -> Resize:
    """By the verdict's measure, the product of size and read time."""

    def best_of(batch: Sequence[Resize]) -> Resize:
        profiles = [_resized(profile, each) for each in batch]
        names = [each.name for each in profiles]
        study.search([settle_encoder(each, study.method.ffmpeg) for each in profiles], deadline)
        found = compare(study, study.time_reads(study.at(SHARE_FOR_ALL), names), Demands())
        best = min(found, key=lambda each: (each.shortfall, each.size.value * each.read_ms))
        return batch[names.index(best.name)]

    return search_size(study, best_of, keeps_scaler=keeps_scaler)


def _resized(profile: Profile, resize: Resize) -> Profile:
    name = " ".join([profile.name, *(f"{key}={value}" for key, value in resize.overrides.items())])
    return load_profile(profile, resize.overrides).model_copy(update={"name": name})
