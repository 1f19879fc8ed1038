"""Running a bundle's steps in a sandbox that is ready for them."""

import shlex
import time
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace

from astra.bundles import fetched, packages, selection
from astra.bundles.archive import Bundle
from astra.bundles.compare import Comparison, changed_files
from astra.bundles.files import Files
from astra.bundles.manifest import Action, Step
from astra.bundles.noise import Period
from astra.bundles.report import Outcome
from astra.cancel import Cancel
from astra.messages import Result
from astra.runtime.manual import Manual
from astra.sandbox.packages import requested
from astra.settings import Settings
from astra.trees.apply import apply
from astra.trees.changes import between
from astra.trees.copies import amended
from astra.trees.objects import Entry
from astra.trees.plan import plan
from astra.trees.rules import lineage

_MAX_HASHES = 2000


class Player:
    """`cap` is the longest that the user lets an action take, and `online` whether they gave it any network."""

    def __init__(
        self, bundle: Bundle, files: Files, manual: Manual, settings: Settings, cap: float, online: bool, cancel: Cancel
    ) -> None:
        self._bundle, self._files, self._manual, self._cancel = bundle, files, manual, cancel
        self._settings, self._cap, self._online = settings, cap, online
        self._bench, self._timeline = manual.bench, manual.bench.ground.timeline
        self._began, manifest = time.time(), bundle.manifest
        then = Period(manifest.began, manifest.ended)
        heads = {repository.commit for repository in manifest.repositories if repository.commit}
        self._comparison = Comparison(then, then, heads, self._commits_among)
        self._tree = ""
        """The workspace as it was last looked at."""

    def restore_setup(self, step: Step) -> Outcome:
        """The services were held back until now, as they may need what it brings."""
        self._restore(step)
        self._bench.settings = self._settings
        self._restart()
        setup = self._bundle.manifest.environment.setup or ""
        return Outcome(0, "setup", setup, "restored")

    def play(self, step: Step) -> Iterator[Outcome]:
        if step.restarts:
            self._restart()
        self._put(self._files.edits(step))
        before = self._tree or self._look()
        outcomes = [self._act(step, step.action)] if step.action else []
        for check in step.checks:
            result = self._bench.execute(check.command, self._limit(check), self._cancel)
            outcomes.append(self._judged(Outcome(step.number, "check", check.command, "same"), check, result))
        after = self._look(is_recorded=bool(outcomes) and not step.skipped)
        if outcomes and outcomes[0].verdict in ("same", "different") and (lines := self._unlike(step, before, after)):
            outcomes[0] = replace(outcomes[0], verdict="different", details=[*outcomes[0].details, *lines])
        yield from outcomes

    def _act(self, step: Step, action: Action) -> Outcome:
        outcome, installs = (
            Outcome(step.number, "action", action.command, "same"),
            requested(action.command) is not None,
        )
        if step.skipped:
            self._put(self._files.made(step))
            return replace(outcome, verdict="skipped", details=[f"It was {step.skipped} when it was recorded."])
        if fetched.has(self._bundle, step.number) and not (self._settings.allow_install if installs else self._online):
            self._restore(step)
            self._manual.put(action.command, Result(action.output, action.returncode, action.exception))
            if installs:
                self._restart()
            return replace(outcome, verdict="restored")
        # An install that was refused then is refused now.
        self._bench.may_install = self._settings.allow_install and action.returncode != -1
        result = self._manual.run(action.command, self._limit(action) or 0)
        if installs and result.returncode == action.returncode:
            return outcome  # What a package manager says depends on the mirror. The packages are compared at the end.
        return self._judged(outcome, action, result)

    def _judged(self, outcome: Outcome, action: Action, result: Result) -> Outcome:
        self._cancel.check()
        self._comparison = replace(self._comparison, now=Period(self._began, time.time()))
        lines = self._comparison.outputs(action.output, result.output)
        if result.returncode != action.returncode:
            lines.insert(
                0, f"It ended with {_ending(result.returncode)}, and was recorded with {_ending(action.returncode)}."
            )
        if lines and result.exception:
            lines.append(result.exception)
        return replace(outcome, verdict="different", details=lines) if lines else outcome

    def _unlike(self, step: Step, before: str, after: str) -> list[str]:
        if step.files is None:
            return []
        changed, unseen = changed_files(between(self._timeline.trees, before, after)), set(step.unseen)
        shown = {
            path: entry
            for path, entry in changed.items()
            if not selection.is_private(path) and unseen.isdisjoint(lineage(path))
        }
        # Ignored files were left out of the bundle, so a build may well make some that it did not have to make then.
        for path in self._files.ignored([path for path in shown if path not in step.files]):
            del shown[path]
        return self._comparison.files(step.files, self._timeline.trees, shown)

    def _limit(self, action: Action) -> float | None:
        return min(filter(None, (action.timeout, self._cap)), default=None)

    def _restore(self, step: Step) -> None:
        home = packages.home(self._bench)
        self._bench.ground.recorder.wait(self._cancel)
        fetched.restore(self._bundle, step.number, self._bench.sandbox, self._timeline.trees, home)
        self._put(self._files.made(step))

    def _restart(self) -> None:
        self._bench.ground.recorder.wait(self._cancel)
        self._bench.sandbox.instance.end_jobs()
        self._bench.sandbox.restart("the recording was")
        self._bench.sandbox.ready(self._cancel)
        self._tree = ""

    def _put(self, edits: Mapping[str, Entry | None]) -> None:
        """Change the workspace from the host, as the user did."""
        if not edits:
            return
        trees, now = self._timeline.trees, self._look()
        changes = between(trees, now, amended(trees, self._manual.session.id, now, edits))
        changes = [change for change in changes if not (change.is_folder and change.before and change.after)]
        apply(trees, plan(trees, self._bench.root, changes, self._timeline.rules))
        self._bench.resume(self._cancel)
        self._look()

    def _look(self, *, is_recorded: bool = False) -> str:
        """After an action, its checkpoint has looked already."""
        recorder = self._bench.ground.recorder
        self._bench.sandbox.ready(self._cancel)
        recorder.wait(self._cancel)
        self._tree = recorder.tree if is_recorded else self._timeline.record(self._bench.root).tree
        return self._tree

    def _commits_among(self, hashes: Set[str]) -> set[str]:
        names = sorted(hashes)[:_MAX_HASHES]
        folders = ["./" + repository.folder for repository in self._bundle.manifest.repositories] or ["."]
        found: set[str] = set()
        for folder in folders[:20]:
            question = f"printf '%s\\n' {' '.join(names)} | git -C {shlex.quote(folder)} cat-file --batch-check"
            answer = self._bench.execute(question, 60, self._cancel, max_output=1 << 20).output.split("\n")
            commits = [line.split()[0] for line in answer if " commit " in line]
            found |= {name for name in names if any(commit.startswith(name) for commit in commits)}
        return found


def _ending(returncode: int) -> str:
    return "no exit status" if returncode == -1 else f"status {returncode}"
