"""Runs a whole batch: it reads the tasks, dispatches those that are unfinished, and works out the exit code."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from astra.cancel import Cancel
from astra.errors import UsageError
from astra.events import Emit
from astra.frontends.batch.dispatch import Pool, dispatch
from astra.frontends.batch.display import BatchDisplay
from astra.frontends.batch.local import LocalPool
from astra.frontends.batch.results import results_in
from astra.frontends.batch.tasks import BatchTask, read_tasks
from astra.frontends.batch.worker import TaskSpec
from astra.models.endpoint import Endpoint, NoKeyError
from astra.runtime.launch import endpoint_for
from astra.sandbox.network.policy import parse_rule
from astra.settings import Settings


@dataclass
class Batch:
    file: Path
    folder: Path
    flags: Mapping[str, Any]
    emit: Emit
    jobs: int = 4
    workspace: Path | None = None
    max_task_cost: float | None = None
    ray: str | None = None
    quiet: bool = False

    def run(self, interruptible: Callable[[], AbstractContextManager[Cancel]]) -> int:
        settings = Settings.load(None, self.flags)
        tasks = read_tasks(self.file, self.workspace, self.flags.get("image"))
        endpoint = self._endpoint(settings)
        specs = {spec.task.id: spec for spec in self.specs(tasks, endpoint.name)}
        with results_in(self.folder, tasks, endpoint.name) as results:
            pending = [specs[task.id] for task in results.pending]
            cap = settings.max_cost or 0
            display = BatchDisplay(len(tasks), len(tasks) - len(pending), cap, quiet=self.quiet)
            # Open the pool before installing the signal handlers, because Ray replaces the one for SIGTERM.
            with closing(self._pool(endpoint, cap)) as pool, interruptible() as cancel, display:
                totals = dispatch(pending, pool, self.jobs, results, display, cancel)
            result_lines = [results.by_id[task.id] for task in tasks if task.id in results.by_id]
            display.print_summary(result_lines, totals)
        if cancel.reason:
            return cancel.reason.exit_code
        codes = {result.exit_code for result in result_lines}
        if 3 in codes:
            return 3
        return 1 if codes - {0, 5} or len(result_lines) < len(tasks) else max(codes, default=0)

    def _endpoint(self, settings: Settings) -> Endpoint:
        if self.flags.get("api_key") and self.ray:
            raise UsageError("A key is never sent through Ray. Leave out --api-key, and give each node its own.")
        try:
            return endpoint_for(settings, self.flags, self.emit)
        except NoKeyError as error:
            if self.ray:
                return error.endpoint
            raise

    def _pool(self, endpoint: Endpoint, cap: float) -> Pool:
        if not self.ray:
            return LocalPool(endpoint, cap, self.jobs)
        try:
            from astra.frontends.batch.cluster import RayPool
        except ModuleNotFoundError as error:
            raise UsageError("--ray needs Ray. Install it with: pip install 'astra-sandbox[ray]'") from error
        return RayPool(self.ray, endpoint.gateway, cap)

    def specs(self, tasks: list[BatchTask], model: str) -> Iterator[TaskSpec]:
        """Pair each task with its settings. Bad settings raise here, once, instead of failing every task."""
        folder = self.folder.resolve()
        default_workspace = (self.workspace or Path()).expanduser().resolve()

        @cache
        def settings_for(workspace: str | None) -> Settings:
            forced: dict[str, object] = {"copy": bool(workspace), "mount": False, "plan": False, "auto": False}
            forced |= {} if workspace else {"setup": "none"}
            # Only the workspace that the user chose gets its saved settings. Otherwise a tasks file could pick up the
            # hosts and variables that were saved for another folder.
            settings = Settings.load(
                default_workspace if workspace == str(default_workspace) else None, {**self.flags, **forced}
            )
            for rule in settings.allow_host:
                parse_rule(rule)
            if not self.ray:
                settings.variables()
            if workspace == str(folder):
                raise UsageError(f"{folder} is a task's workspace. Give the results a folder of their own with -o.")
            return settings.model_copy(update={"max_cost": self.max_task_cost})

        for task in tasks:
            task_settings = {name: value for name in ("image", "verify") if (value := getattr(task, name))}
            is_inside = task.workspace and folder.is_relative_to(task.workspace)
            excluded_paths = (folder.relative_to(task.workspace or "").as_posix(),) if is_inside else ()
            yield TaskSpec(task, settings_for(task.workspace).model_copy(update=task_settings), model, excluded_paths)
