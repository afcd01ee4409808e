"""Joining the Ray cluster at RAY_ADDRESS, or starting a private one that talks to nobody."""

import logging
import os
import secrets
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from ..ops.errors import TapetumError, one_line
from ..ops.threads import usable_cores

QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # listen on loopback, and do not look for a public address
    "RAY_worker_niceness": "0",  # at Ray's default of 15, any busy process starves the workers
    # Without one, Ray would write a token into the user's home.
    "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32),
}


def _check_reachable(address: str) -> None:
    """Ray would try for minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    try:
        if port.isdigit():
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except OSError as error:
        raise ConnectionError(error.strerror or "timed out") from error


@contextmanager
def ray_session(**resources: Any) -> Iterator[bool]:
    """Yields whether the cluster is a private one. A connection that the caller made is used and left open."""
    import ray
    from ray._private import node, ray_constants

    address = os.environ.get("RAY_ADDRESS") or "local"
    private = address == "local"
    with mock.patch.dict(os.environ, QUIET | (PRIVATE if private else {})):
        if ray.is_initialized():
            yield False
            return
        options = {"logging_level": logging.CRITICAL, "log_to_driver": False}
        on_terminate = signal.getsignal(signal.SIGTERM)
        try:
            if private:
                # The dashboard's process probes cloud metadata addresses even when it is turned off.
                with (
                    mock.patch.object(node.Node, "start_api_server", lambda *_, **__: None),
                    mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
                ):
                    resources = {"num_cpus": usable_cores(), "object_store_memory": 256 << 20} | resources
                    ray.init("local", include_dashboard=False, **resources, **options)
            else:
                _check_reachable(address)
                ray.init(address, **options)
        except (ConnectionError, RuntimeError, ValueError, OSError) as error:
            cause = one_line(error, 200)
            raise TapetumError(
                f"Ray at {address}: cannot be used ({cause}); check RAY_ADDRESS, or pass --executor local"
            ) from error
        if callable(on_terminate) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # Ray's own would exit without recording the run
        try:
            yield private
        finally:
            ray.shutdown()
