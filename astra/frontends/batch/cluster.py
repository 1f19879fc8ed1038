"""Runs tasks on a Ray cluster.

Each node uses its own Docker engine, home and API key, and gets the rest through Ray.
"""

import logging
import os
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any, cast

import ray

from astra.base.callbacks import discard
from astra.base.threads import background, wait_until_done
from astra.cancel import Cancel
from astra.errors import AstraError, SandboxError, Stop, UsageError
from astra.frontends.batch import packed_workspace
from astra.frontends.batch.results import TaskOutcome
from astra.frontends.batch.worker import TaskSpec, Worker, failed_outcome
from astra.models.endpoint import resolve
from astra.runtime.ledger import Ledger

_CPUS_PER_TASK = 0.25
"""A task needs only part of a CPU, since it mostly waits for the model."""
_RETRIES = 3
_POLL_SECONDS = 0.5


class RayPool:
    """When a node dies, Ray runs its tasks again elsewhere. Each still has one future, and so one result."""

    def __init__(self, address: str, gateway: str | None, cap: float) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise UsageError(f"Cannot join the Ray cluster at {address}: {error}") from error
        # The ledger lives on the head node, the only one that is sure to last as long as the cluster.
        actor = ray.remote(num_cpus=0, resources={"node:__internal_head__": 0.001})(Ledger).remote(cap)
        self.ledger = cast(Ledger, _ActorProxy(actor))
        self._run_task = ray.remote(num_cpus=_CPUS_PER_TASK, max_retries=_RETRIES, scheduling_strategy="SPREAD")(
            _run_task
        )
        self._actor, self._gateway = actor, gateway
        self._packed_workspaces: dict[str, Any] = {}

    def submit(self, spec: TaskSpec) -> Future[TaskOutcome]:
        workspace = spec.task.workspace
        try:
            if workspace and workspace not in self._packed_workspaces:
                self._packed_workspaces[workspace] = ray.put(packed_workspace.pack(spec))
        except AstraError as error:
            refused: Future[TaskOutcome] = Future()
            refused.set_exception(error)
            return refused
        sent = self._run_task.remote(spec, self._packed_workspaces.get(workspace or ""), self._gateway, self._actor)
        return sent.future()

    def halt(self, reason: Stop) -> None:
        self.ledger.halt(reason.status)

    def close(self) -> None:
        ray.shutdown()


class _ActorProxy:
    """Lets a Ray actor's methods be called like those of a local object."""

    def __init__(self, actor: Any) -> None:
        self._actor = actor

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def call(*arguments: object) -> Any:
            try:
                return ray.get(getattr(self._actor, method).remote(*arguments))
            except ray.exceptions.RayError as error:
                raise SandboxError(
                    f"Lost the Ray cluster's head. Check that astra is installed there. {error}"
                ) from error

        return call


def _run_task(
    spec: TaskSpec, files: packed_workspace.PackedWorkspace | None, gateway: str | None, actor: Any
) -> TaskOutcome:
    """Run one task on a cluster node, and poll the ledger meanwhile to learn whether the batch was stopped."""
    ledger, cancel = cast(Ledger, _ActorProxy(actor)), Cancel()
    try:
        with ExitStack() as stack:
            endpoint = resolve(spec.model, gateway, None, discard, explicit_url=True)
            worker = stack.enter_context(closing(Worker(endpoint)))
            worker.remove_crashed_sessions()
            if files:
                folder = stack.enter_context(packed_workspace.unpacked(files))
                spec = replace(spec, unpacked_workspace=str(folder))
            work = background(worker.run_task, spec, ledger, cancel)
            stack.callback(work.exception)
            while not wait_until_done(work, Cancel(), _POLL_SECONDS):
                if status := ledger.totals().halted:
                    cancel.request(Stop(status, "The batch was stopped."))
            return work.result()
    except AstraError as error:
        return failed_outcome(spec, error)
