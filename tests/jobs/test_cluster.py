"""The Ray executor, on a real cluster whose head has one CPU. Tests add the other nodes."""

import contextlib
import itertools
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import imageio_ffmpeg
import psutil
import pytest

import vidprep
from tests.cli_runs import COMMAND, files_in, is_running, json_lines, script, wait_until
from tests.clips import make_clip, numbers_in
from tests.cluster import Cluster
from tests.jobs.tasks import act, kill_actor, nothing, surroundings
from tests.output_manifests import read_manifest
from tests.storage.scripted import SIGNATURE, serving, signed_files
from vidprep import UsageError, VidprepError, api
from vidprep.jobs.executor import execution_of, open_executor

NAMES = [f"{each}.mp4" for each in "abcdef"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """This process is connected to it, as a program that uses Ray itself would be."""
    with Cluster(tmp_path_factory.mktemp("ray")) as running:
        import ray

        ray.init(running.address, log_to_driver=False, configure_logging=False)
        try:
            yield running
        finally:
            ray.shutdown()


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """The nth has 10 + n frames."""
    folder = tmp_path_factory.mktemp("videos")
    for extra, name in enumerate(NAMES):
        make_clip(folder / name, "-c:v", "libx264", "-pix_fmt", "yuv420p", frames=10 + extra)
    return folder


def on_ray(function, tasks, *, stall_seconds=600, on_progress=lambda task, share: None, **places):
    with open_executor(execution_of("ray", None, None, stall_seconds), 1000, **places) as executor:
        yield from executor.run(function, tasks, on_progress=on_progress)


def gated_ffmpeg(folder):
    """While `gate` exists, an encode notes its process in `held` and waits."""
    gate, held = folder / "gate", folder / "held"
    gate.touch()
    held.touch()
    wait = f'case "$*" in *-progress*) echo $$ >> {held}; while [ -e {gate} ]; do sleep 0.05; done;; esac'
    program = script(folder / "ffmpeg", f'{wait}\nexec {imageio_ffmpeg.get_ffmpeg_exe()} "$@"')
    return program, gate, lambda: [int(each) for each in held.read_text().split()]


@contextlib.contextmanager
def started(*arguments):
    with subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def test_failures_warnings_and_progress_are_those_of_local_workers(cluster):
    shares = []
    tasks = ["fine", "refuse", "crash", "bug", "hang", "crawl"]
    pairs = list(on_ray(act, tasks, stall_seconds=2, on_progress=lambda task, share: shares.append(share)))
    outcomes = dict(pairs)
    assert sorted(task for task, _ in pairs) == sorted(tasks)
    assert "Segmentation fault" in str(outcomes["crash"].error)
    refused = outcomes["refuse"]
    assert refused._replace(error=str(refused.error)) == (None, "no", ("mind this",), False)
    assert "unexpected KeyError" in str(outcomes["bug"].error)
    assert "no progress for 2 s" in str(outcomes["hang"].error)
    assert outcomes["crawl"].error is None
    assert max(shares) > 0.5
    assert not is_running(outcomes["crawl"].value)


def test_tasks_are_drawn_as_needed_and_each_is_answered_once(cluster):
    drawn, answered = [], []
    for task, outcome in on_ray(nothing, (drawn.append(each) or each for each in range(5000))):
        answered.append(outcome.value)
        assert outcome.value == task
        assert len(drawn) - len(answered) < 1000
    assert sorted(answered) == list(range(5000))


def test_a_lost_task_is_run_again_but_not_for_ever(cluster, tmp_path):
    once, always = tmp_path / "1", tmp_path / "99"
    pairs = list(on_ray(kill_actor, [once, always]))
    assert [task for task, _ in pairs] == [once, always]
    assert (pairs[0][1].value, once.read_text()) == ("done", "xx")
    assert "lost 3 times" in str(pairs[1][1].error)
    assert always.read_text() == "xxx"


def test_tasks_get_the_drivers_folder_and_settings_and_ray_shows_none(cluster, tmp_path, monkeypatch):
    names = ["AWS_SECRET_ACCESS_KEY", "FSSPEC_S3_SECRET", "VIDPREP_ANYTHING", "UNRELATED"]
    for name in names:
        monkeypatch.setenv(name, "hush-hush")
    monkeypatch.chdir(tmp_path)
    seen = {name: outcome.value for name, outcome in on_ray(surroundings, names)}
    assert seen == {name: (str(tmp_path), None if name == "UNRELATED" else "hush-hush") for name in names}
    logs = [each for each in (cluster.session / "ray/session_latest/logs").rglob("*") if each.is_file()]
    assert logs
    assert not [each for each in logs if b"hush-hush" in each.read_bytes()]


def test_a_node_with_another_version_is_refused(cluster, monkeypatch):
    actual = vidprep.__version__
    monkeypatch.setattr(vidprep, "__version__", "99")
    with pytest.raises(VidprepError, match=rf"has vidprep {actual}, unlike the driver; install vidprep 99"):
        list(on_ray(nothing, [1]))


def test_a_node_without_vidprep_says_so(cluster):
    import ray

    from vidprep.jobs.cluster.node import actor_class

    program = (
        "import pickle, sys; sys.modules['vidprep'] = None;"
        "print(pickle.load(sys.stdin.buffer)().start('1.0', b''))"
    )
    pickled = ray.cloudpickle.dumps(actor_class())
    said = subprocess.run(
        [sys.executable, "-c", program], input=pickled, capture_output=True, check=True
    ).stdout
    assert b"cannot import vidprep" in said
    assert b"install vidprep 1.0 on every node" in said


def test_a_node_must_see_the_inputs_and_the_very_output_folder(cluster, tmp_path):
    from vidprep.jobs.cluster.environment import driver_environment
    from vidprep.jobs.cluster.node import actor_class

    video, output = tmp_path / "a.mp4", tmp_path / "out"
    video.touch()
    with driver_environment(1, [str(video)], [str(output), "s3://bucket"]) as setting:

        def fault():
            problem = actor_class()().start(vidprep.__version__, pickle.dumps(setting))
            return problem and "; ".join(problem)

        assert fault() is None
        output.rename(tmp_path / "the driver's")
        output.mkdir()
        assert f"does not see the driver's {output}; mount it" in fault()
        video.unlink()
        assert f"does not see the driver's {video}; mount it" in fault()


def test_a_late_node_is_used_and_its_death_loses_and_repeats_nothing(cluster, videos, tmp_path):
    program, gate, held = gated_ffmpeg(tmp_path)
    output = tmp_path / "out"
    options = ["--executor", "ray", "--address", cluster.address, "--ffmpeg", program, "--json"]
    with started("transcode", videos, "-o", output, *options) as driver:
        wait_until(lambda: held() or driver.poll() is not None)
        node = cluster.add_node()
        wait_until(lambda: {each.pid for each in cluster.processes_of(node)} & set(held()) or driver.poll())
        cluster.kill_node(node)
        gate.unlink()
        stdout, stderr = driver.communicate(timeout=300)
    assert driver.returncode == 0, stderr.decode()
    assert sorted((each["input"], each["status"]) for each in json_lines(stdout)) == [
        (str(videos / name), "ok") for name in NAMES
    ]
    assert len(held()) == len(NAMES) + 1
    assert files_in(output) == [*NAMES, "manifest.jsonl"]
    rows = json_lines((output / "manifest.jsonl").read_bytes())
    assert sorted(each["output"] for each in rows) == NAMES
    for extra, name in enumerate(NAMES):
        with vidprep.open(output / name) as video:
            assert numbers_in(video) == list(range(10 + extra))


def test_a_secret_on_the_command_line_gets_a_warning_since_ray_shows_that(cluster, bucket, videos):
    bucket.put("a.mp4", videos / "a.mp4")
    with started("check", bucket.http("a.mp4"), "--executor", "ray", "--address", cluster.address) as driver:
        _, stderr = driver.communicate(timeout=300)
    assert driver.returncode == 0, stderr.decode()
    assert b"a.mp4: Ray shows the command line" in stderr
    assert b"Signature" not in stderr


def test_an_interrupt_leaves_no_process_and_no_temporary_file(cluster, videos, tmp_path):
    program, _, held = gated_ffmpeg(tmp_path)
    options = ["--executor", "ray", "--address", cluster.address, "--ffmpeg", program]
    with started("transcode", videos, "-o", tmp_path / "out", *options) as driver:
        wait_until(lambda: held() or driver.poll() is not None)
        encoder = psutil.Process(held()[0])
        worker, _fork_server, actor = encoder.parents()[:3]
        driver.send_signal(signal.SIGINT)
        _, stderr = driver.communicate(timeout=300)
    assert (driver.returncode, stderr.strip()) == (130, b"")
    assert not is_running(encoder.pid)
    assert not is_running(worker.pid)
    wait_until(lambda: not is_running(actor.pid))
    assert not [each for each in files_in(tmp_path / "out") if ".part" in each]


def test_every_command_runs_and_resumes_on_two_nodes(cluster, videos, tmp_path, monkeypatch):
    shutil.copytree(videos, tmp_path / "raw")
    monkeypatch.chdir(tmp_path)
    node = cluster.add_node()
    lengths = list(range(10, 16))
    for command, arguments in ((api.index, ()), (api.extract, ("frames",)), (api.pack, ("shards",))):
        options = {"executor": "ray", **({"shards": 2} if command is api.pack else {})}
        assert [each.status for each in command("raw", *arguments, **options)] == ["ok"] * 6
        assert [each.status for each in command("raw", *arguments, **options)] == ["skipped"] * 6
    assert [len(list(each.glob("*.jpg"))) for each in sorted(tmp_path.glob("frames/*/"))] == lengths
    packed = []
    for shard in tmp_path.glob("shards/**/*.tar"):
        with tarfile.open(shard) as archive:
            packed += [archive.extractfile(each).read() for each in archive if each.name.endswith(".mp4")]
    assert sorted(packed) == sorted((videos / name).read_bytes() for name in NAMES)

    shutil.copy("raw/a.mp4", "raw/z.mp4")
    report = api.check("raw", executor="ray", address=cluster.address)
    assert [(each.frames, each.indexed) for each in report] == [
        *zip(lengths, itertools.repeat(True)),
        (10, False),
    ]
    assert report.summary.findings == {"duplicate": 1, "duplicated": 1}
    assert f"--executor ray --address {cluster.address}" in report.steps[0].command
    cluster.kill_node(node)


def test_tasks_reach_the_drivers_store(cluster, videos, bucket):
    bucket.put("raw/a.mp4", videos / "a.mp4")
    for status in ("ok", "skipped"):
        (result,) = api.transcode(f"{bucket.url}/raw", f"{bucket.url}/out", executor="ray")
        assert (result.status, result.error) == (status, None)
    with vidprep.open(f"{bucket.url}/out/a.mp4") as video:
        assert numbers_in(video) == list(range(10))


def test_a_signed_url_is_read_by_our_tasks_and_a_programs_own_are_told_the_way_out(cluster, videos, tmp_path):
    import ray

    with serving(signed_files(videos)) as server:
        url = f"{server.url}/a.mp4?{SIGNATURE}"
        (result,) = api.transcode(url, tmp_path, executor="ray")
        assert (result.status, result.error) == ("ok", None)
        with pytest.raises(ray.exceptions.RayTaskError, match="on Ray, pass it as text"):
            ray.get(ray.remote(lambda video: video[3]).remote(vidprep.open(url)))


def test_nodes_keep_to_the_earlier_tuning_of_a_folder(cluster, videos, tmp_path):
    sample = Path(__file__).parents[1] / "samples" / "tuning-v1"
    raw, out = (shutil.copytree(sample / each, tmp_path / each) for each in ("raw", "default"))
    shutil.copy(videos / "b.mp4", raw)
    with pytest.warns(vidprep.VidprepWarning, match="earlier tuning"):
        results = api.transcode(raw, out, executor="ray")
    assert [each.status for each in results] == ["skipped", "ok"]
    old, new = (row["settings"] for row in read_manifest(out / "manifest.jsonl"))
    assert old == new != api.load_profile("train-short-gop").settings()


def test_a_wrong_address_is_refused_at_once(cluster, monkeypatch):
    def connect(address):
        with open_executor(execution_of("ray", address), 1):
            pass

    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as other:
        closed.bind(("127.0.0.1", 0))
        nobody, stranger = (f"127.0.0.1:{each.getsockname()[1]}" for each in (closed, other))
        with pytest.raises(UsageError, match=f"connected to the Ray cluster at {cluster.address}"):
            connect(nobody)
        monkeypatch.setattr("ray.is_initialized", lambda: False)
        for address, message in ((None, "needs a running cluster"), ("127.0.0.1", "is no Ray address")):
            with pytest.raises(UsageError, match=message):
                connect(address)
        monkeypatch.setenv("RAY_ADDRESS", nobody)
        with pytest.raises(VidprepError, match=f"{nobody}: no Ray cluster answers .Connection refused"):
            connect(None)

        def answer():
            with other.accept()[0] as caller:
                caller.recv(100)
                caller.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

        threading.Thread(target=answer, daemon=True).start()
        with pytest.raises(VidprepError, match="something else listens there"):
            connect(stranger)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        (("rai",), "did you mean 'ray'"),
        (("local", "127.0.0.1:1"), "add --executor ray"),
        (("ray", None, 0), "jobs=0"),
    ],
)
def test_wrong_choices_are_refused(choices, message):
    with pytest.raises(UsageError, match=message):
        execution_of(*choices)
