"""Running a setup's steps, with progress shown, and with public network only for those that need it."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from astra.base.text import listed
from astra.cancel import Cancel
from astra.errors import UsageError
from astra.events import Notice
from astra.messages import Result
from astra.project.recipes.causes import Cause, likely_cause
from astra.project.recipes.recipe import RecipeStep
from astra.sandbox.network.request_log import Blocked
from astra.workbench.container import SessionContainer
from astra.workbench.executor import Action, Executor
from astra.workbench.parts import Parts

_MAX_OUTPUT = 1 << 20
_LINES_QUOTED = 25
_SECONDS_BETWEEN_PROGRESS_LINES = 0.5


class SetupError(UsageError):
    pass


class StepError(SetupError):
    def __init__(self, title: str, explanation: str, cause: Cause) -> None:
        super().__init__(f"{explanation}\n{cause.advice}")
        self.title, self.cause = title, cause


class Steps:
    """All the steps share one time limit, which is --long-timeout."""

    def __init__(self, parts: Parts, cancel: Cancel) -> None:
        self._network, self._limit = parts.network, parts.settings.long_timeout
        self._emit, self._cancel = parts.emit, cancel
        self._spent = self._shown_at = 0.0

    @property
    def has_time_left(self) -> bool:
        return not 0 < self._limit <= self._spent

    def install(self, executor: Executor[SessionContainer], names: Sequence[str]) -> None:
        """Install system packages, or raise StepError."""
        if names:
            with self._network.public_step():  # The relay may need an image built, which must not count as setup time.
                self._network.ensure_ready(self._cancel)
            install = partial(executor.install, names, cancel=self._cancel, show=self._show)
            self._run_or_raise(f"Installing {listed(names)}", install)
            executor.container.end_jobs()

    def online(self, executor: Executor[SessionContainer], step: RecipeStep) -> str:
        """Run a step with public network and return its output, or raise StepError."""
        # The network opens for the whole container, so no other process may be running before, or be left after.
        executor.container.revive()
        executor.container.end_jobs()
        with self._network.public_step():
            self._network.ensure_ready(self._cancel)
            output = self._run_or_raise(step.title, partial(self._execute, executor, step))
        executor.container.end_jobs()
        return output

    def offline(self, executor: Executor[SessionContainer], step: RecipeStep) -> str:
        """Run a step with no network, and return a sentence if it failed.

        A failure does not stop the run: the source may be broken, and mending that may be the task.
        """
        result, _ = self._run(step.title, partial(self._execute, executor, step))
        if not result.returncode:
            return ""
        self._emit(Notice(f"{self._explain(step.title, result)}\nIt had no network. The run goes on.", "warning"))
        return f"This setup step failed: {step.title}."

    def _execute(self, executor: Executor[SessionContainer], step: RecipeStep, timeout: float | None) -> Result:
        return executor.run(Action(step.script, timeout, self._show, _MAX_OUTPUT, "tool"), self._cancel)

    def _run_or_raise(self, title: str, work: Callable[[float | None], Result]) -> str:
        result, blocked = self._run(title, work)
        if result.returncode:
            raise StepError(title, self._explain(title, result), self._cause(result, blocked))
        return result.output

    def _run(self, title: str, work: Callable[[float | None], Result]) -> tuple[Result, list[Blocked]]:
        """Return the result of `work`, and the hosts that were blocked during it."""
        self._cancel.check()
        self._emit(Notice(title))
        began = time.monotonic()
        result = work(max(self._limit - self._spent, 0.01) if self._limit else None)
        self._spent += time.monotonic() - began
        self._cancel.check()
        return result, self._network.take_blocked()

    def _explain(self, title: str, result: Result) -> str:
        how = f"exit {result.returncode}" if result.returncode > 0 else result.exception
        how = how if self.has_time_left else f"the setup passed --long-timeout, {self._limit:g} s"
        lines = [line for line in result.output.splitlines() if line.strip()][-_LINES_QUOTED:]
        return "\n".join([f"The setup failed at: {title} ({how})", *(f"│ {line[:300]}" for line in lines)])

    def _cause(self, result: Result, blocked: list[Blocked]) -> Cause:
        if blocked:
            hosts, flags = [str(host) for host in blocked], " ".join(dict.fromkeys(host.flag for host in blocked))
            return Cause(f"The network was closed to {listed(hosts)}. To allow that: {flags}", is_passing=True)
        if not self.has_time_left:
            return Cause("Give it more time with --long-timeout SECONDS.", is_passing=True)
        return likely_cause(f"{result.output}\n{result.exception}")

    def _show(self, text: str) -> None:
        if (lines := text.strip().splitlines()) and time.monotonic() > self._shown_at + _SECONDS_BETWEEN_PROGRESS_LINES:
            self._shown_at = time.monotonic()
            self._emit(Notice(lines[-1].strip()[:200], "progress"))
