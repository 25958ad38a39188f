"""Puts a recommendation into words: what each answer changed, and what to watch for."""

from collections.abc import Iterator

from vidprep.advise.answers import QUESTIONS, Answers
from vidprep.advise.constraints import Constraints, Layout
from vidprep.encode.profile import Profile
from vidprep.hardware import CODEC_TITLES, NO_GPU, join_names


def reasons(
    answers: Answers, constraints: Constraints, chosen: Profile, preview: str | None
) -> tuple[str, ...]:
    """One sentence or two for each question, in order, as `Topic (answer): effect`."""
    said_and_effects = (
        (_yes_or_no(answers.storage_bound), _storage(answers, chosen)),
        (", ".join(gpu.name for gpu in answers.targets), _gpu(answers, constraints, chosen)),
        (_yes_or_no(answers.reads_at_random), _access(answers, constraints, chosen)),
        (_yes_or_no(answers.reconstruction), _reconstruction(answers, chosen)),
        (_yes_or_no(answers.share), _sharing(answers, chosen, preview)),
    )
    return tuple(
        f"{question.topic} ({'unanswered, so ' * (question in answers.unanswered)}{said}): {effect}"
        for question, (said, effect) in zip(QUESTIONS, said_and_effects, strict=True)
    )


def warnings(
    answers: Answers, constraints: Constraints, chosen: Profile, cpu_profile: str | None
) -> tuple[str, ...]:
    return (
        *_answer_warnings(answers),
        *_hardware_warnings(answers, constraints, chosen),
        *_speed_warnings(answers, constraints, chosen, cpu_profile),
        *_reader_warnings(answers, constraints),
    )


def _storage(answers: Answers, chosen: Profile) -> str:
    if not answers.storage_bound:
        return "speed comes before size, and H.264 is the cheapest to decode on a CPU."
    if chosen.codec != "h264":
        return "AV1 or HEVC, which are smaller than H.264 at equal quality."
    if answers.decode == "cpu":
        return "AV1 and HEVC would be smaller, but --decode cpu selects H.264, which a CPU reads faster."
    return "AV1 and HEVC would be smaller, but the GPU takes frames of this size only as H.264."


def _gpu(answers: Answers, constraints: Constraints, chosen: Profile) -> str:
    title = CODEC_TITLES[chosen.codec]
    depth = constraints.bit_depth
    with_decoder = [gpu for gpu in answers.targets if gpu.decoders]
    unable = answers.unable(chosen.codec, depth)
    if not with_decoder:
        text = f"there is no hardware decoder, so the CPU decodes the {title}."
    elif unable:
        text = f"{_format(chosen)} cannot be decoded in hardware on {join_names(unable)}."
    else:
        who = "all of them decode" if len(with_decoder) > 1 else "it decodes"
        text = f"{who} {_format(chosen)} in hardware"
        if answers.needs_hardware:
            text += "."
        elif answers.decode == "cpu":
            text += ", though you use the CPU."
        else:
            text += ", but decode on the CPU, since only that path has been measured."
    if answers.storage_bound and chosen.codec == "hevc":
        if lacking := [gpu for gpu in answers.unable("av1", depth) if gpu.decoders]:
            return f"{join_names(lacking)} cannot decode AV1, so HEVC; {text}"
        if answers.reader.opens("av1"):
            return f"10-bit AV1 needs many more pictures for a random frame, so HEVC; {text}"
        return f"{answers.reader.title} cannot be relied on to open AV1, so HEVC; {text}"
    if not (answers.storage_bound or answers.reconstruction) and chosen.codec != "h264":
        return f"the frames are too large for hardware to decode as H.264, so {title}; {text}"
    return text


def _access(answers: Answers, constraints: Constraints, chosen: Profile) -> str:
    reader = answers.reader
    if constraints.layout is Layout.INTRA:
        return "all-intra, since frames are read singly and there is room: each costs one picture."
    if not answers.reads_at_random:
        if chosen.max_pictures < chosen.gop:
            return f"a GOP of {chosen.gop}, which saves keyframes and still allows cheap random reads."
        return f"a long GOP of {chosen.gop}, which is smaller and costs nothing when read in order."
    if answers.skips_pictures(chosen.codec):
        return (
            f"a short GOP of {chosen.gop}, in which any frame needs at most {chosen.max_pictures} pictures."
        )
    where = f", for {CODEC_TITLES[chosen.codec]} on a GPU," if reader.skips_pictures else ""
    text = f"a short GOP of {chosen.gop}, because{where} {reader.title} decodes everything from the keyframe."
    if constraints.layout is Layout.PAIRS and answers.pattern is None:
        return f"{text} If you read clips, --pattern clip:8x4 allows much smaller files."
    return text


def _reconstruction(answers: Answers, chosen: Profile) -> str:
    if not answers.reconstruction:
        return "8 bits at ordinary quality."
    if chosen.bit_depth == 8:
        return f"more bits (CRF {chosen.crf:g}), but a depth of 8, so that the GPU can decode it."
    return f"more bits (CRF {chosen.crf:g}) and {_format(chosen)}, since few GPUs decode H.264 at that depth."


def _sharing(answers: Answers, chosen: Profile, preview: str | None) -> str:
    if not answers.share:
        return "no copy for browsers."
    if preview:
        return f"{_format(chosen)} does not play in every browser, so keep it and add a {preview} preview."
    if chosen.audio == "drop":
        return "the training copy is 8-bit H.264 and plays in any browser, though without sound."
    return "H.264 with sound, which plays in any browser."


def _answer_warnings(answers: Answers) -> Iterator[str]:
    if answers.unanswered:
        flags = ", ".join(question.flag for question in answers.unanswered)
        yield f'Unanswered, and so taken as "no": {flags}.'
    if answers.pattern and not answers.reads_at_random:
        yield f"--pattern {answers.pattern} is ignored, because frames are not read at random."


def _hardware_warnings(answers: Answers, constraints: Constraints, chosen: Profile) -> Iterator[str]:
    if answers.decode == "cpu":
        return
    unable = answers.unable(chosen.codec, constraints.bit_depth)
    if lacking := [gpu for gpu in unable if gpu.decoders]:
        remedy = (
            "resize the videos, or let --decode gpu choose the codec"
            if constraints.bit_depth == 8
            else "--decode gpu gives up the depth"
        )
        yield (
            f"The CPU must decode this {_format(chosen)} on {join_names(lacking)}; if the GPU has to, "
            f"{remedy}."
        )
    if bare := [gpu for gpu in unable if not gpu.decoders and answers.targets != (NO_GPU,)]:
        yield f"There is no video decoder on {join_names(bare)}, so the CPU decodes there."
    if answers.reconstruction and constraints.bit_depth == 8:
        yield "Reconstruction is better served by 10 bits, which decoding on the CPU would allow."
    able = [gpu for gpu in answers.targets if gpu not in unable]
    if doubtful := [gpu for gpu in able if gpu.decoders[chosen.codec].bit_depths.source == "unconfirmed"]:
        yield f"Decoding {_format(chosen)} in hardware is unconfirmed on {join_names(doubtful)}; try a file."


def _speed_warnings(
    answers: Answers, constraints: Constraints, chosen: Profile, cpu_profile: str | None
) -> Iterator[str]:
    if cpu_profile and answers.reader.on_cpu:
        title = CODEC_TITLES[chosen.codec]
        text = f"{title} reads more slowly on a CPU; {cpu_profile} is the faster choice there"
        yield f"{text}, but has only 8 bits." if constraints.bit_depth > 8 else f"{text} (--decode cpu)."
    if chosen.max_pictures == chosen.gop and not answers.reads_at_random:
        yield f"A random frame can cost {chosen.gop} pictures in any reader; --random-access avoids that."
    if answers.storage_bound and constraints.layout is Layout.PAIRS:
        yield "A GOP of 2 makes files several times larger; on a CPU, vidprep's reader does without it."
    if constraints.high_quality and chosen.codec == "av1" and constraints.layout is not Layout.LONG:
        yield "At this quality, AV1's fast preset can be larger than train-10bit; try both on a few videos."


def _reader_warnings(answers: Answers, constraints: Constraints) -> Iterator[str]:
    reader = answers.reader
    if answers.decode == "gpu" and (idle := [g for g in answers.targets if g.maker not in reader.gpu_makers]):
        yield (
            f"With {reader.title}, the decoder of {join_names(idle)} stays idle and the CPU decodes; "
            "choose a reader that can use it."
        )
    elif answers.decode == "gpu" and reader.skips_on_gpu:
        yield (
            "vidprep's GPU decoding has never been run on a GPU, and read times are the CPU's; "
            "prefer --decode cpu until `vidprep gpus --test` shows a gain."
        )
    if not reader.on_cpu and answers.gpu is None:
        yield f"{reader.title} decodes only on a GPU; name yours with --gpu to have it checked."
    if reader.needs_constant_rate and "fps" not in answers.overrides:
        yield f"{reader.title} needs a constant frame rate; if a source's varies, transcode with --fps."
    if constraints.bit_depth > 8 and not reader.returns_deep_pixels:
        yield f"{reader.title} returns 8-bit pixels by default; vidprep.open(dtype='uint16') keeps all 10."


def _format(chosen: Profile) -> str:
    return f"{chosen.bit_depth}-bit {CODEC_TITLES[chosen.codec]}"


def _yes_or_no(answer: bool | None) -> str:
    return "yes" if answer else "no"
