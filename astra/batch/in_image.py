"""A task whose repository is in the image, as a SWE-bench instance's is.

It is worked on where it lies, so that editable installs and built files hold. No file of it reaches the host: there
are no checkpoints and no map, and the patch comes from git in the container.
"""

import shlex
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from astra.agent.task import Task
from astra.cancel import Cancel
from astra.errors import SandboxError
from astra.history.recorder import Recorder
from astra.info import SandboxInfo, Verification
from astra.messages import Result
from astra.repo.awareness import Awareness
from astra.sandbox import packages
from astra.sandbox.container import Container
from astra.sandbox.instance import Instance
from astra.sandbox.network.network import Network
from astra.sandbox.output import Show
from astra.sandbox.shell import ROOT, ShellCallError
from astra.verify.failures import read_outcome
from astra.workbench.workbench import Workbench
from astra.workspace.view import PRIVATE, SHELF, Unmounted

_STORE = f"{SHELF}/baseline"
_VARIABLES = f"{PRIVATE}/run/variables"


class ImageBench(Workbench):
    """Made from a workbench that has not started, whose workspace is an empty folder."""

    def __init__(self, plain: Workbench, repository: str) -> None:
        # Root owns such a repository and its environment.
        spec = replace(plain.sandbox.spec, user=plain.settings.user or ROOT, seed=None, tracked=False)
        can_open = plain.settings.allow_host or plain.settings.network == "public" or plain.may_install
        network = plain.network if can_open else _Closed((), False, spec.owner.folder / "network.jsonl")
        super().__init__(plain.sandbox.engine, spec, plain.ground, network, plain.settings, plain.ground.emit)
        self.sandbox.view = Unmounted(self.root)
        self.notes.append(f"The project's own path is {repository}, and each action starts there.")
        self.recorder = Recorder(self.ground.timeline, self.root, spec.owner.folder, self.ground.emit)  # No shield.
        self._repository = repository
        self._baseline = self._container = ""
        self._patch: bytes | None = None
        self.sandbox.on_start.insert(0, self._move_in)  # Before the services.

    def execute(
        self, command: str, timeout: float | None, cancel: Cancel, show: Show = len, max_output: int = 0
    ) -> Result:
        self._patch = None
        if packages.requested(command) is None:  # On the same line, so that errors name the right one.
            command = f". {_VARIABLES} 2>/dev/null; cd {shlex.quote(self._repository)}; {command}"
        return super().execute(command, timeout, cancel, show, max_output)

    def patch(self) -> bytes:
        """From the files that the image has, committed or not, to those that git does not ignore now."""
        if self._patch is None:
            self.catch_up(Cancel())
            self._patch = self._git("compare", self._baseline)
            if self._patch.decode(errors="replace").encode() != self._patch:
                # JSON has no place for text that is not UTF-8. As a binary patch it survives.
                self._patch = self._git("compare", self._baseline, "binary")
        return self._patch

    def report(self) -> SandboxInfo:
        changed = (b"\n" + (self._patch or b"")).count(b"\ndiff --git ")
        return super().report().model_copy(update={"changed_files": changed})

    def close(self) -> None:
        self.wait_for_start()
        self.network.close()
        self.sandbox.stop(commit=False)

    def acted(self, command: str = "") -> None:
        pass

    def _move_in(self, instance: Instance) -> None:
        if self._baseline and self.sandbox.provision.container.id != self._container:
            raise SandboxError("The task's container was removed, and its work with it.")
        self._container = instance.container.id
        instance.steward.call("eval", _call("link", self._repository, _STORE, instance.user))
        try:
            self._baseline = self._baseline or self._git("record").decode().strip()
        except ShellCallError as error:
            raise SandboxError(
                f"The image needs git, and a repository at {self._repository}. "
                f'Name another place with "repository". {error}'
            ) from error
        instance.runner.ready()
        instance.execute(_call("activate", _VARIABLES), self.settings.timeout or None, Cancel(), len)

    def _git(self, function: str, *arguments: str) -> bytes:
        """As the agent's user, since git obeys the repository's config."""
        call = _call(function, self._repository, _STORE, *arguments)
        return self.sandbox.instance.warden.shell.call("eval", call, timeout=900)


class ImageTask(Task):
    """Only a check that was named applies. A benchmark's projects have suites that take hours, and its own judge."""

    bench: ImageBench

    def review(self, report: str, cancel: Cancel) -> str | None:
        return self.settle(self._verdict(cancel))

    def why_not(self, verdict: Verification) -> str:
        return f"`{verdict.check}` did not pass: it {verdict.state}."

    def _verdict(self, cancel: Cancel) -> Verification:
        if not self.bench.patch():
            return Verification(state="unchanged")
        checks = [] if self.bench.settings.no_verify else self.checks
        if not checks or not (ran := self.run_check(check := checks[0], cancel)):
            return Verification(state="unchecked")
        cancel.check()
        outcome = read_outcome(check, ran.returncode, ran.output)
        detail = f"{ran.exception}\n{outcome.summary}".strip() or None
        return Verification(state=outcome.state, check=check.label, detail=detail, failures=list(outcome.failing))


class _Closed(Network):
    """With no host to allow, a relay would only tell which were asked for. That is not worth a Python for each task."""

    def attach(self, container: Container) -> None:
        pass


class Unaware(Awareness):
    def __init__(self) -> None:
        pass

    def briefing(self, task: str) -> str:
        return ""

    def instructions_for(self, command: str, changed: Iterable[str]) -> str:
        return ""

    def refresh(self, changed: Iterable[str]) -> None:
        pass

    def restore(self, texts: Iterable[str]) -> None:
        pass


def _call(*words: str) -> str:
    return f"(set -- {shlex.join(words)}\n{Path(__file__).with_suffix('.sh').read_text()})"
