"""A real Ray cluster on loopback, which talks to nothing else."""

import contextlib
import os
import signal
import tempfile
from pathlib import Path
from unittest import mock

import psutil
import pytest

# For drivers too. The second is Ray's mode for one machine: without it, Ray listens on every interface.
RAY_SETTINGS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

_NODE_SETTINGS = {
    # With reports off, the head still sends one to say so. This is no URL, so that opens no socket.
    "RAY_USAGE_STATS_REPORT_URL": "nowhere",
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_failure_threshold": "3",
    "RAY_memory_monitor_refresh_ms": "0",
    "RAY_enable_worker_prestart": "0",
    "AWS_EC2_METADATA_DISABLED": "true",
}


class Cluster:
    """A head with `cpus` CPUs. While it is open, this process and its children have `RAY_SETTINGS`."""

    def __init__(self, folder, cpus=1):
        self._folder, self._cpus = Path(folder), cpus

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            patch = stack.enter_context(pytest.MonkeyPatch.context())
            self.session = Path(  # sockets need a short path
                stack.enter_context(
                    tempfile.TemporaryDirectory("", "ray", "/tmp", ignore_cleanup_errors=True)
                )
            )
            for name, value in {**RAY_SETTINGS, "RAY_TMPDIR": str(self.session)}.items():
                patch.setenv(name, value)
            patch.setenv("RAY_AUTH_MODE", "disabled")
            patch.delenv("RAY_ADDRESS", raising=False)
            import ray.cluster_utils

            patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)  # if it was imported before
            # The head asks the clouds' metadata services where it runs, even with usage reports and the
            # dashboard off, unless it finds this file in its home.
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / "ray_bootstrap_config.yaml").write_text("{}\n")
            stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
            self._cluster = ray.cluster_utils.Cluster(enable_token_auth=False)
            stack.callback(self._cluster.shutdown)
            stack.callback(self._kill_all)
            self.head = self._start(self._cpus, {}, include_dashboard=False, no_monitor=True)
            self.address = self._cluster.address
            assert self.address.startswith("127.0.0.1:")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *details):
        self._stack.close()

    def add_node(self, cpus=1, **variables):
        return self._start(cpus, variables)

    def processes_of(self, node):
        found = []
        for each in (each for kind in node.all_processes.values() for each in kind):
            with contextlib.suppress(psutil.NoSuchProcess):
                process = psutil.Process(each.process.pid)
                found += [process, *process.children(recursive=True)]
        return found

    def kill_node(self, node):
        """As a power cut would: every process at once, with no time to clean up."""
        self._kill(node)
        self._cluster.remove_node(node, allow_graceful=False)

    def _kill(self, node):
        processes = self.processes_of(node)
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for each in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.send_signal(number)

    def _kill_all(self):
        for node in self._cluster.list_all_nodes():
            self._kill(node)

    def _start(self, cpus, variables, **options):
        with mock.patch.dict(os.environ, _NODE_SETTINGS | variables, HOME=str(self._folder)):
            return self._cluster.add_node(
                num_cpus=cpus,
                num_gpus=0,
                resources={"TPU": 0},  # a node that found one would ask Google's metadata service about it
                object_store_memory=80 << 20,
                node_ip_address="127.0.0.1",
                dashboard_agent_listen_port=0,
                **options,
            )
