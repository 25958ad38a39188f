"""A real S3 server on loopback: SeaweedFS where `weed` is on PATH, and otherwise moto's.

VIDPREP_TEST_S3=moto or =seaweedfs insists on one. Only SeaweedFS checks signatures, and it goes on
listing a folder for a while after its last object is removed. Its 4.18 holds back writes for its first 15
seconds; 4.09 is up in two.
"""

import contextlib
import functools
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ACCESS_KEY, SECRET_KEY, REGION = "dummy-access-key", "dummy-secret-key", "us-east-1"
START_SECONDS = 120

# Runs a server until standard input closes, as it does however the tests end, and then removes its folder.
_KEEPER = """
folder=$1; leftovers=$2; shift 2
exec 3<&0
"$@" & server=$!
(read -r _ <&3; kill -9 $server) &
wait $server
rm -rf "$folder" $leftovers
"""


@functools.cache
def forget_accounts():
    """Replaces, once, the user's cloud settings in this process by dummies that lead nowhere."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "FSSPEC_", "GOOGLE_", "GCSFS_")) or name == "STORAGE_EMULATOR_HOST":
            del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID=ACCESS_KEY,
        AWS_SECRET_ACCESS_KEY=SECRET_KEY,
        AWS_DEFAULT_REGION=REGION,
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        BOTO_CONFIG=os.devnull,
        # No port can be 0, so a test that forgets its server does not reach Amazon's or Google's.
        AWS_ENDPOINT_URL="http://127.0.0.1:0",
        STORAGE_EMULATOR_HOST="http://127.0.0.1:0",
        FSSPEC_CONFIG_DIR=os.devnull,
        FSSPEC_GS_TOKEN="anon",
        FSSPEC_GCS_TOKEN="anon",
        NO_GCE_CHECK="true",  # or Google's client looks for a metadata server
        GCSFS_NO_TELEMETRY="true",  # and so does gcsfs itself
        no_proxy="*",
    )


@functools.cache
def _client(endpoint):
    import botocore.config
    import botocore.session

    config = botocore.config.Config(
        signature_version="s3v4", s3={"addressing_style": "path"}, retries={"max_attempts": 0}
    )
    keys = {"aws_access_key_id": ACCESS_KEY, "aws_secret_access_key": SECRET_KEY}
    return botocore.session.Session().create_client(
        "s3", REGION, endpoint_url=endpoint, config=config, **keys
    )


def presign(endpoint, bucket, key):
    return _client(endpoint).generate_presigned_url("get_object", {"Bucket": bucket, "Key": key})


@dataclass(frozen=True)
class Server:
    name: str
    port: int

    @property
    def client(self):
        return _client(f"http://127.0.0.1:{self.port}")


class Bucket:
    """A new bucket. `put`, `get`, `keys` and `client` go straight to the server, unseen by the proxy."""

    def __init__(self, server, proxy):
        self.server, self.proxy, self.client = server, proxy, server.client
        self.name = f"bucket-{uuid.uuid4().hex[:12]}"
        self.url = f"s3://{self.name}"
        self.client.create_bucket(Bucket=self.name)

    def put(self, key, content):
        body = content.read_bytes() if isinstance(content, Path) else content
        self.client.put_object(Bucket=self.name, Key=key, Body=body)
        return f"{self.url}/{key}"

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def delete(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)

    def keys(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return sorted(entry["Key"] for page in pages for entry in page.get("Contents", ()))

    def http(self, key):
        """A presigned URL, for GET, that leads through the proxy."""
        return presign(self.proxy.endpoint(), self.name, key)

    @property
    def requests(self):
        return self.proxy.requests

    def inject(self, kind, times=1, method="GET", key="", after=0):
        """See `Proxy.inject`."""
        self.proxy.inject(kind, times, method, key, after)

    def heal(self):
        self.proxy.heal()


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in sockets]


@dataclass(frozen=True)
class _Launch:
    port: int
    command: list[str]
    configure: Callable[[], object] = lambda: None
    leftovers: tuple[str, ...] = ()  # Files that it makes outside its folder.


def _seaweedfs(folder):
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "tests", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    (folder / "master.toml").write_text("[master.volume_growth]\ncopy_1 = 1\n")
    parts = ("s3", "master", "volume", "filer")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    options = dict(zip(names, _free_ports(len(names)), strict=True)) | {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",
        "volume.minFreeSpace": 0,
        "filer.collection": "all",
        "filer.localSocket": folder / "filer.sock",
        "s3.localSocket": folder / "s3.sock",
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
    }

    def share_one_volume():
        """By default each bucket gets volumes of its own, which are slow to make and limited in number."""
        rules = {"locations": [{"locationPrefix": "/", "collection": "all"}]}
        url = f"http://127.0.0.1:{options['filer.port']}/etc/seaweedfs/filer.conf"
        request = urllib.request.Request(url, json.dumps(rules).encode(), method="PUT")
        urllib.request.urlopen(request, timeout=START_SECONDS).close()

    command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    sockets = tuple(f"/tmp/seaweedfs-{part}-grpc-{options[f'{part}.port.grpc']}.sock" for part in parts)
    return _Launch(options["s3.port"], command, share_one_volume, sockets)


def _moto(folder):
    (port,) = _free_ports(1)
    return _Launch(port, [sys.executable, "-m", "moto.server", "--host=127.0.0.1", f"--port={port}"])


def _comes_up(server, launch, keeper):
    """Waits until the server stores an object."""
    from botocore.exceptions import BotoCoreError, ClientError

    deadline = time.monotonic() + START_SECONDS
    while keeper.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError, BotoCoreError, ClientError):
            launch.configure()
            Bucket(server, None).put("probe", bytes(4096))
            return True
        time.sleep(0.05)
    return False


@contextlib.contextmanager
def serving():
    """Gives a running Server, and leaves its dummy keys in the environment."""
    forget_accounts()
    name = os.environ.get("VIDPREP_TEST_S3") or ("seaweedfs" if shutil.which("weed") else "moto")
    for _ in range(3):  # Another process may take a port between its choice and its use.
        folder = Path(tempfile.mkdtemp(prefix="s3-"))
        launch = {"seaweedfs": _seaweedfs, "moto": _moto}[name](folder)
        with tempfile.TemporaryFile() as log:
            keeper = subprocess.Popen(
                ["sh", "-c", _KEEPER, "sh", folder, " ".join(launch.leftovers), *launch.command],
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            try:
                if _comes_up(server := Server(name, launch.port), launch, keeper):
                    yield server
                    return
            finally:
                # Closing the pipe is not enough while a forked process holds a copy of it.
                keeper.communicate(b"stop\n")
            log.seek(0)
            said = log.read().decode(errors="replace")
    raise RuntimeError(f"{name} did not start:\n{said[-3000:]}")
