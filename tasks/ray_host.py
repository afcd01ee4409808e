"""The Ray actor that a worker lives in. It refuses to run on a node with another version of Tapetum."""

import os
import pickle
from concurrent.futures import Future
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from ..ops.errors import InputError
from ..ops.release import VERSION
from .pool import Worker, WorkerFactory, WorkerLostError

_FORWARDED = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_DEFAULT_REGION", "AWS_REGION"),
    *("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_EC2_METADATA_DISABLED"),
)


def _aws_settings() -> dict[str, str]:
    return {name: os.environ[name] for name in _FORWARDED if name in os.environ}


@dataclass(frozen=True)
class Setup:
    """Sent through the object store: unlike a runtime environment, it is neither logged nor displayed."""

    factory: WorkerFactory
    probes: list[Path]  # files that a worker must see if it shares the driver's disks
    aws: dict[str, str] = field(default_factory=_aws_settings, repr=False)

    def __call__(self, cores: int) -> Worker:
        if unseen := [probe.parent for probe in self.probes if not probe.exists()]:
            raise InputError(f"{unseen[0]}: the cluster's workers cannot see this; use S3 or a shared mount")
        os.environ.update(self.aws)
        return self.factory(cores)


def host_class() -> type:
    """Defined here so that it travels by value: a node needs no Tapetum, of any version, to say which it has."""

    class TapetumWorker:
        worker: Any = None

        def start(self, version: str, setup: bytes, cores: int) -> dict[str, Any]:
            import ray

            place = {"node": ray.util.get_node_ip_address(), "gpus": ray.get_gpu_ids()}  # pyright: ignore
            try:
                found = import_module("tapetum.ops.release").VERSION
            except ImportError:
                found = "missing, or older than 0.3"
            if found != version:
                return place | {"version": found}
            if self.worker:
                self.worker.close()
            self.worker = pickle.loads(setup)(cores)
            return place | self.worker.describe()

        def do(self, action: Any) -> Any:
            return action(self.worker)

    return TapetumWorker


def start(actor: Any, setup: Any, cores: int) -> Future[dict[str, Any]]:
    """`setup` refers to a pickled Setup in the object store. Gives the worker's description."""
    return answer(actor.start.remote(VERSION, setup, cores), "starting", VERSION)


def answer(reference: Any, subject: str, version: str | None = None) -> Future[Any]:
    """An actor's answer as a future, with Ray's wrappings taken off its errors."""
    from ray import exceptions

    outcome: Future[Any] = Future()

    def settle(reply: Future[Any]) -> None:
        error = reply.exception()
        if isinstance(error, exceptions.RayTaskError):
            error = error.cause
        elif isinstance(error, exceptions.RayError):
            error = WorkerLostError(f"{subject}: its Ray worker died ({type(error).__name__}); check the nodes' memory")
        elif version and not error and "version" in (found := reply.result()):
            error = InputError(
                f"Ray node {found['node']}: its Tapetum is {found['version']}, and this one is {version}; "
                "install the same version on every node"
            )
        outcome.set_exception(error) if error else outcome.set_result(reply.result())

    reference.future().add_done_callback(settle)
    return outcome
