import functools
import itertools
import shlex

import pytest

from vidprep.advise import checklist
from vidprep.advise.answers import QUESTIONS, Answers
from vidprep.advise.checklist import candidate, run_checklist
from vidprep.advise.constraints import constrain
from vidprep.commands.recommend import recommend
from vidprep.encode.library import builtin_names, load_profile, parse_overrides
from vidprep.errors import OutputError, UsageError
from vidprep.hardware import NO_GPU, READERS, find_gpu, known_gpus
from vidprep.read.patterns import parse_pattern

GPUS = (NO_GPU, *known_gpus())
# One board for each way of differing: codecs, depth, maker, no decoder, no GPU.
KINDS = tuple(map(find_gpu, ("none", "TPU", "V100", "H100", "L4", "B200", "MI250", "MI300", "Gaudi", "M1")))
FLAGS = ("storage_bound", "random_access", "reconstruction", "share")
ANSWER_SETS = [dict(zip(FLAGS, said, strict=True)) for said in itertools.product((False, True), repeat=4)]
PATTERNS = (None, *map(parse_pattern, ("frame", "clip:8x4", "uniform:8", "fps:2")))


@functools.cache
def _load_once(name, items):
    return load_profile(name, dict(items))


def load(name, overrides=None):
    return _load_once(name, tuple((overrides or {}).items()))


@pytest.fixture(autouse=True)
def _read_each_profile_once(monkeypatch):
    """The sweeps below would otherwise spend their time parsing the same YAML."""
    monkeypatch.setattr(checklist, "load_profile", load)


def profile_of(command):
    words = shlex.split(command)
    changes = [value for option, value in itertools.pairwise(words) if option == "--set"]
    return load(words[words.index("--profile") + 1], parse_overrides(changes))


def is_impossible(answers):
    if answers.reader.name == "dali" and (
        answers.decode == "cpu" or any(g.maker != "NVIDIA" for g in answers.gpu)
    ):
        return True
    return answers.decode == "gpu" and not all(gpu.decodes("h264") for gpu in answers.gpu)


def check(answers):
    """What must hold of every recommendation."""
    if is_impossible(answers):
        with pytest.raises(UsageError, match="--"):  # it names the option to change
            run_checklist(answers)
        return
    result = run_checklist(answers)
    settings, reader = result.settings, answers.reader
    decoders = [gpu for gpu in answers.gpu if gpu.decodes("h264")]
    deep_in_hardware = all(gpu.decodes("hevc", 10) for gpu in decoders)

    assert profile_of(result.command) == settings
    assert [reason.partition(" (")[0] for reason in result.reasons] == [each.topic for each in QUESTIONS]
    assert reader.opens(result.codec)

    able = [gpu for gpu in answers.gpu if gpu.decodes(result.codec, settings.bit_depth, settings.chroma)]
    assert result.hardware_decode == (len(able) == len(answers.gpu))
    assert result.hardware_decode or not answers.needs_hardware
    assert all(gpu.decodes(result.codec) for gpu in decoders)
    if deep_in_hardware or not answers.reconstruction:
        assert able == decoders
    elif not result.hardware_decode and answers.decode != "cpu":
        assert any("The CPU must decode" in warning for warning in result.warnings)

    if answers.storage_bound and (answers.decode != "cpu" or answers.reconstruction):
        av1_serves = reader.opens("av1") and all(gpu.decodes("av1") for gpu in decoders)
        av1_serves &= not (result.bit_depth == 10 and result.gop < 100)
        assert result.codec == ("av1" if av1_serves else "hevc")
    elif not answers.reconstruction:
        assert result.codec == "h264"
    if result.codec != "h264" and reader.on_cpu:
        assert load(result.cpu_profile).codec == "h264"
        assert any(f"{result.cpu_profile} is the faster" in warning for warning in result.warnings)

    single_frames = answers.random_access and str(answers.pattern) == "frame"
    assert settings.all_intra == bool(single_frames and not answers.storage_bound)
    if answers.random_access:
        skips = reader.name == "vidprep" and (answers.decode != "gpu" or result.codec == "h264")
        assert settings.max_pictures <= 6
        assert result.gop <= (49 if skips else 2 if single_frames else 17)

    assert result.bit_depth == (
        10 if answers.reconstruction and (deep_in_hardware or answers.decode != "gpu") else 8
    )
    assert (settings.crf <= 16) == answers.reconstruction
    if answers.reconstruction:
        assert not {("no-deblock", "1"), ("enable-dlf", "0")} & settings.options.items()

    plays_in_browsers = (result.codec, settings.bit_depth, settings.chroma) == ("h264", 8, "420")
    assert result.preview_profile == ("share-h264" if answers.share and not plays_in_browsers else None)
    if result.preview_profile:
        assert profile_of(result.preview_command).name == "share-h264"


@pytest.mark.parametrize("gpu", GPUS, ids=lambda gpu: gpu.name)
def test_every_set_of_answers_on_every_gpu(gpu):
    for said, pattern, decode in itertools.product(ANSWER_SETS, PATTERNS[:2], (None, "cpu", "gpu")):
        check(Answers(gpu=(gpu,), pattern=pattern, decode=decode, **said))


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_every_set_of_answers_with_every_reader_and_pattern(reader):
    for said, gpu, pattern, decode in itertools.product(ANSWER_SETS, KINDS, PATTERNS, (None, "cpu", "gpu")):
        check(Answers(gpu=(gpu,), pattern=pattern, decode=decode, reader=reader, **said))


def test_every_set_of_answers_on_pairs_of_gpus():
    for said, pair, decode in itertools.product(ANSWER_SETS, itertools.combinations(KINDS, 2), (None, "gpu")):
        check(Answers(gpu=pair, decode=decode, **said))


@pytest.mark.parametrize(
    ("yes", "more", "expected"),
    [
        ("", {}, "train-compact"),
        ("random_access", {}, "train-short-gop"),
        ("", {"pattern": "clip:8x4"}, "train-short-gop"),
        ("", {"pattern": "frame"}, "train-all-intra"),
        ("storage_bound random_access", {"gpu": "A100"}, "train-hevc"),
        ("storage_bound random_access", {"gpu": "L4"}, "train-av1"),
        ("storage_bound random_access", {"gpu": ["L4", "H100"]}, "train-hevc"),
        ("storage_bound random_access", {"gpu": ["TPU", "H100"]}, "train-hevc"),
        ("storage_bound random_access", {"gpu": "none"}, "train-av1"),
        ("storage_bound random_access", {"gpu": "L4", "decode": "cpu"}, "train-compact"),
        ("storage_bound", {"gpu": "H100", "pattern": "frame"}, "train-hevc"),
        ("storage_bound random_access", {"gpu": "H100", "decode": "gpu"}, "train-hevc --set gop=17"),
        ("random_access", {"gpu": "H100", "decode": "gpu"}, "train-short-gop"),
        ("storage_bound", {"gpu": "H100"}, "archive-hevc --set bit_depth=8"),
        ("storage_bound", {"gpu": "L4"}, "archive-av1 --set bit_depth=8"),
        ("storage_bound", {"decode": "cpu"}, "train-compact"),
        ("reconstruction random_access", {"gpu": "B200"}, "train-10bit"),
        ("reconstruction", {"decode": "cpu"}, "train-10bit"),
        ("reconstruction", {"pattern": "frame"}, "train-10bit --set gop=1"),
        (
            "reconstruction storage_bound random_access",
            {"gpu": "L4"},
            "train-10bit",
        ),
        (
            "reconstruction",
            {"gpu": "Gaudi", "decode": "gpu"},
            "train-compact --set crf=14 --set options.no-deblock=0",
        ),
        ("share", {}, "share-h264"),
        ("share random_access", {}, "train-short-gop"),
        ("random_access", {"reader": "decord"}, "train-gop2"),
        ("", {"reader": "torchcodec", "pattern": "clip:8x4"}, "train-short-gop"),
        ("storage_bound random_access", {"gpu": "L4", "reader": "decord"}, "train-hevc --set gop=17"),
        ("storage_bound", {"gpu": "L4", "reader": "torchcodec", "pattern": "frame"}, "train-av1 --set gop=2"),
        ("storage_bound", {"decode": "cpu", "reader": "opencv", "pattern": "frame"}, "train-gop2"),
    ],
)
def test_choices(yes, more, expected):
    result = recommend(**dict.fromkeys(yes.split(), True), **more)
    assert result.command == f"vidprep transcode videos/ --profile {expected} -o prepared/"
    assert result.profile in builtin_names()


def test_unanswered_questions_count_as_no_and_say_so():
    silent = recommend(share=True)
    explicit = recommend(
        storage_bound=False, gpu="none", random_access=False, reconstruction=False, share=True
    )
    assert silent.settings == explicit.settings
    assert ["unanswered" in reason for reason in silent.reasons] == [True, True, True, True, False]
    assert silent.warnings[0].endswith("--storage-bound, --gpu, --random-access, --reconstruction.")
    assert not any("unanswered" in text.lower() for text in explicit.reasons + explicit.warnings)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"storage_bound": True, "gpu": ["L4", "A100", "H100"]}, "A100 and H100 cannot decode AV1"),
        ({"storage_bound": True, "gpu": "L4", "reader": "decord"}, "decord cannot be relied on to open AV1"),
        ({"storage_bound": True, "gpu": "H100"}, "train-compact is the faster choice there (--decode cpu)"),
        ({"storage_bound": True}, "--random-access avoids that"),
        ({"storage_bound": True, "pattern": "frame", "reader": "opencv"}, "several times larger"),
        ({"pattern": "frame", "random_access": False}, "--pattern frame is ignored"),
        ({"reconstruction": True, "reader": "decord"}, "returns 8-bit pixels"),
        ({"reconstruction": True, "gpu": "Gaudi", "decode": "gpu"}, "better served by 10 bits"),
        ({"reader": "dali", "gpu": "H100"}, "constant frame rate"),
        ({"reader": "dali"}, "name yours with --gpu"),
        ({"reader": "opencv", "gpu": "H100", "decode": "gpu"}, "stays idle"),
        ({"gpu": "H100"}, "but decode on the CPU"),
        ({"gpu": "H100", "decode": "gpu"}, "never been run on a GPU"),
        ({"gpu": "L4", "decode": "gpu", "storage_bound": True, "pattern": "frame"}, "for AV1 on a GPU"),
        ({"gpu": "TPU"}, "no video decoder on TPU"),
        ({"gpu": "M1"}, "unconfirmed on M1"),
        ({"share": True, "random_access": True}, "without sound"),
    ],
)
def test_it_explains(arguments, words):
    result = recommend(**arguments)
    assert words in "\n".join(result.reasons + result.warnings)


def test_a_plain_case_has_nothing_to_warn_of():
    result = recommend(storage_bound=False, gpu="H100", random_access=True, reconstruction=False, share=False)
    assert result.warnings == ()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"decode": "cuda"}, "choose from cpu, gpu|did you mean"),
        ({"decode": "gpu"}, "name it with --gpu"),
        ({"decode": "gpu", "gpu": "none"}, "impossible on a machine without a GPU"),
        ({"reader": "dali", "gpu": "MI300X"}, "DALI needs a GPU from NVIDIA"),
        ({"pattern": "frames"}, "no read pattern"),
        ({"output": "-"}, "file name"),
    ],
)
def test_wrong_usage(arguments, words):
    with pytest.raises(UsageError, match=words):
        recommend(**arguments)


@pytest.mark.parametrize(
    ("storage_bound", "size", "codec"),
    [(True, (640, 360), "hevc"), (True, (128, 96), "h264"), (False, (7680, 4320), "hevc")],
)
def test_frame_sizes_rule_codecs_out_only_if_the_gpu_must_decode(storage_bound, size, codec):
    said = {"gpu": (find_gpu("H100"),), "frame_sizes": ((1920, 1080), size)}
    result = run_checklist(Answers(storage_bound, decode="gpu", **said))
    assert (result.codec, result.hardware_decode) == (codec, True)
    assert run_checklist(Answers(storage_bound, **said)).codec == ("hevc" if storage_bound else "h264")


def test_frames_that_no_decoder_takes():
    said = {"gpu": (find_gpu("H100"),), "frame_sizes": ((32, 32),)}
    result = run_checklist(Answers(**said))
    assert not result.hardware_decode
    assert any("resize" in warning for warning in result.warnings)
    with pytest.raises(UsageError, match="by H100 at 32x32"):
        run_checklist(Answers(decode="gpu", **said))


def test_every_codec_that_the_constraints_allow_has_a_candidate():
    gpu = find_gpu("L4")
    for said, pattern, reader in itertools.product(ANSWER_SETS, PATTERNS, READERS.values()):
        constraints = constrain(Answers(gpu=(gpu,), pattern=pattern, reader=reader, **said))
        for codec in constraints.codecs:
            settings = load(*candidate(codec, constraints))
            assert (settings.codec, settings.bit_depth) == (codec, constraints.bit_depth)
            assert gpu.decodes(codec, settings.bit_depth, settings.chroma)


@pytest.mark.parametrize("more", [{"gpu": "H100"}, {"gpu": "L4", "reader": "torchcodec", "pattern": "frame"}])
def test_a_saved_profile_loads_to_the_same_settings(tmp_path, more):
    path = tmp_path / "new folder" / "mine.yaml"
    for said in ANSWER_SETS:  # each replaces the last, which nobody has edited
        result = recommend(output=path, **said, **more)
        assert load_profile(path).settings() == result.settings.settings()
        assert shlex.split(result.command)[3:5] == ["--profile", str(path)]


@pytest.mark.parametrize("name", ["train-hevc", "-x.yaml", "~x.yaml"])
def test_the_command_reaches_a_saved_file_with_an_awkward_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    argument = shlex.split(recommend(share=True, output=name).command)[4]
    assert argument == f"./{name}"
    assert load_profile(argument).codec == "h264"


@pytest.mark.parametrize("edit", [lambda text: text + "crf: 30\n", lambda text: "codec: av1\n"])
def test_saving_keeps_what_someone_wrote(tmp_path, edit):
    path = tmp_path / "mine.yaml"
    recommend(output=path)
    original = path.read_text()
    path.write_text(edit(original))
    with pytest.raises(OutputError, match="--overwrite"):
        recommend(output=path)
    assert path.read_text() == edit(original)
    assert list(tmp_path.iterdir()) == [path]
    recommend(output=path, force=True)
    assert path.read_text() == original


def test_saving_fills_an_empty_file_through_its_link(tmp_path):
    (tmp_path / "real.yaml").touch()
    (tmp_path / "link.yaml").symlink_to("real.yaml")
    recommend(share=True, output=tmp_path / "link.yaml")
    assert load_profile(tmp_path / "real.yaml").audio == "aac"


def test_saving_replaces_only_ordinary_files(tmp_path):
    with pytest.raises(OutputError, match="not an ordinary file"):
        recommend(output=tmp_path, force=True)
