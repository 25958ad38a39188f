"""Fixtures for every test."""

import fcntl
import os
import signal
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from pathlib import Path

import pytest

from tests import s3
from tests.clips import SHARED_MEDIA
from tests.hard_inputs import BAD_INPUTS, HARD_INPUTS
from tests.proxy import Proxy, proxying

#: These run only with `--suite NAME`, with `--suite slow` for all of them, or when their files are named.
SLOW_SUITES = {
    "cluster": ("jobs/test_cluster.py",),
    "measuring": (
        *(f"advise/test_{each}.py" for each in ("tradeoff", "drift", "tuning", "fairness", "report")),
        "commands/diagnose/test_loading.py",
        "commands/compare/*",
        "cli/test_recommend.py",
    ),
    "manual": ("docs/test_examples.py", "test_package.py", "torch/test_example.py"),
    "hard-cases": (
        "commands/transcode/test_hard_inputs.py",
        "commands/transcode/test_profiles.py",
        "outputs/test_pruning.py",
        "torch/test_long_manifests.py",
        "cli/test_interruptions.py",
        "outputs/test_life_of_a_dataset.py",
        "read/test_processes.py",
        "datasets/manifests/test_long.py",
    ),
    "integrations": (
        "advise/test_stores.py",
        "commands/*/test_stores.py",
        "cli/test_commands.py",
        "commands/check/test_dataset.py",
        "commands/lerobot/*",
        "compat/test_install.py",
        "device/*",
        "drift/test_models.py",
        *(f"torch/test_{each}.py" for each in ("audio", "frameworks", "loading", "resuming", "stores")),
        "storage/test_hub.py",
        "storage/test_secrets.py",
    ),
}

#: Workers take whole files. A slow one that started last would leave the other cores idle.
SLOWEST_FIRST = (
    *(each for suite in SLOW_SUITES.values() for each in suite),
    "read/test_sparse_equals_linear.py",
    "commands/transcode/test_clips.py",
    "read/test_hard_inputs.py",
    "cli/*",
    "commands/*",
    "outputs/*",
    "torch/*",
    "storage/*",
    "*",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    choices = ["quick", *SLOW_SUITES, "slow"]
    parser.addoption("--suite", action="append", choices=choices, help="quick by default; can be repeated")


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    is_named = config.getoption("file_or_dir") and not config.getoption("suite")
    if is_named or not collection_path.match("test_*.py"):
        return None
    name = collection_path.relative_to(Path(__file__).parent).as_posix()
    slow = [suite for suite, files in SLOW_SUITES.items() if any(fnmatch(name, each) for each in files)]
    belongs_to = {*slow, "slow"} if slow else {"quick"}
    return belongs_to.isdisjoint(config.getoption("suite") or ["quick"]) or None


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    def place(item: pytest.Item) -> int:
        name = item.nodeid.partition("::")[0].removeprefix("tests/")
        return next(number for number, each in enumerate(SLOWEST_FIRST) if fnmatch(name, each))

    if hasattr(config, "workerinput"):
        items.sort(key=place)


def pytest_configure() -> None:
    """Keeps every test, fixture and child process away from the user's accounts and from the internet."""
    # A shell has what it starts in the background ignore Ctrl-C, and the commands under test would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    s3.forget_accounts()
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1")
    for name in ("STORAGE_CACHE", "STORAGE_CACHE_SIZE", "TIMEOUT", "RETRIES"):
        os.environ.pop(f"VIDPREP_{name}", None)
    os.environ.pop("RAY_ADDRESS", None)


@pytest.fixture(autouse=True)
def _no_settings_from_the_shell(
    monkeypatch: pytest.MonkeyPatch, tmp_path_factory: pytest.TempPathFactory
) -> None:
    monkeypatch.setenv("VIDPREP_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.delenv("VIDPREP_INDEX_DIR", raising=False)


@pytest.fixture(scope="session")
def hard_input(tmp_path_factory: pytest.TempPathFactory) -> Callable[[str], Path]:
    """Gives the file for a name in `HARD_INPUTS` or `BAD_INPUTS`, alone in its folder.

    Each is built once for all tests and workers, so copy it before changing it or writing beside it.
    """
    root = tmp_path_factory.getbasetemp()
    root = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "hard-inputs"

    def build(name: str) -> Path:
        path = root / name.replace(".", "_") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(root / f"{name}.state", "a+") as state:
            fcntl.flock(state, fcntl.LOCK_EX)
            if not os.fstat(state.fileno()).st_size:
                (HARD_INPUTS | BAD_INPUTS)[name].build(path)
                state.write("built")
        return path

    return build


@pytest.fixture(scope="session")
def shared_media() -> Path:
    """The folder of public videos, with `footage` and `formats` in it. Skips the test where it is absent."""
    if not SHARED_MEDIA.is_dir():
        pytest.skip("needs ../shared/media")
    return SHARED_MEDIA


@pytest.fixture(scope="session")
def s3_server() -> Iterator[s3.Server]:
    with s3.serving() as server:
        yield server


@pytest.fixture(scope="session")
def s3_proxy(s3_server: s3.Server) -> Iterator[Proxy]:
    """One for all tests, since S3 clients are cached along with their endpoint."""
    with proxying(s3_server.port) as proxy:
        yield proxy


@pytest.fixture
def bucket(s3_server: s3.Server, s3_proxy: Proxy, monkeypatch: pytest.MonkeyPatch) -> Iterator[s3.Bucket]:
    """A new, empty bucket. This process and its children reach s3:// through the fault proxy."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_proxy.url)
    yield s3.Bucket(s3_server, s3_proxy)
    s3_proxy.forget()
