"""Prefect's API: the user's own, or a private server that lives as long as the job."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from ..ops.errors import TapetumError

QUIET = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",  # logs still reach the API
}
_SERVER = {
    "PREFECT_UI_ENABLED": "false",
    "PREFECT__SERVER_FINAL": "1",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "0.25",
}
_NO_SCHEDULER = {"PREFECT__SERVER_EPHEMERAL": "1"}
_START_SECONDS = 300


class Api(NamedTuple):
    """A Prefect server, as the settings that reach it."""

    url: str
    password: str | None = None  # of an embedded one; a user's own has its settings

    def environment(self) -> dict[str, str]:
        return {"PREFECT_API_URL": self.url} | ({"PREFECT_API_AUTH_STRING": self.password} if self.password else {})


def _healthy(url: str) -> bool:
    import httpx

    try:
        return httpx.get(f"{url}/health", timeout=1, trust_env=False).is_success
    except httpx.TransportError:
        return False


@contextmanager
def embedded_server(*, scheduling: bool = False) -> Iterator[Api]:
    """Serves the database in PREFECT_HOME on loopback, so `prefect server start` shows these runs later.

    A flow run can name a command, and every user of a machine shares its loopback, so each start has a password.
    """
    password = f"tapetum:{secrets.token_urlsafe(32)}"
    settings = _SERVER | ({} if scheduling else _NO_SCHEDULER) | {"PREFECT_SERVER_API_AUTH_STRING": password}
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    home.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile("w+"))
        # Two servers creating one database both fail.
        with FileLock(home / "tapetum-start.lock"), socket.create_server(("127.0.0.1", 0)) as listener:
            command = [sys.executable, "-P", "-m", f"{__package__}.prefect_server", str(listener.fileno())]
            server = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                env=os.environ | QUIET | settings,
                start_new_session=True,  # it must outlive a Ctrl-C, to record it
            )
            stack.enter_context(server)  # closes its stdin, on which it stops, and waits
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
            import prefect.flow_engine  # noqa: F401  # seconds of importing, while the server starts

            deadline = time.monotonic() + _START_SECONDS
            while not _healthy(url):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    cause = (log.read().strip().splitlines() or ["timed out"])[-1][:200]
                    raise TapetumError(f"{home}: Prefect's server did not start ({cause}); try another PREFECT_HOME")
        yield Api(url, password)


@contextmanager
def _explained() -> Iterator[None]:
    import httpx

    try:
        yield
    except httpx.HTTPError as error:  # its message holds the server's address, which may hold a password
        status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else type(error).__name__
        raise TapetumError(f"PREFECT_API_URL: the server refused or failed ({status}); see its log") from None


@contextmanager
def prefect_session(*, scheduling: bool = False) -> Iterator[Api]:
    """Within it, Prefect's clients reach the API. An embedded server fires schedules only if `scheduling`."""
    for name, value in QUIET.items():  # Prefect reads these once, on import
        os.environ.setdefault(name, value)
    with ExitStack() as stack:
        url = os.environ.get("PREFECT_API_URL")
        api = Api(url) if url else stack.enter_context(embedded_server(scheduling=scheduling))
        from prefect import get_client, settings

        chosen = {getattr(settings, name): value for name, value in api.environment().items()}
        stack.enter_context(settings.temporary_settings(chosen))
        if problem := get_client(sync_client=True).api_healthcheck():
            raise TapetumError(
                f"PREFECT_API_URL: the server does not answer ({type(problem).__name__}); start it, or unset this"
            )
        with _explained():
            yield api
