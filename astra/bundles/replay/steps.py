"""Runs a bundle's steps in a sandbox that has already started."""

import shlex
import time
from collections.abc import Container, Iterator, Mapping, Sequence, Set
from dataclasses import replace

from astra.bundles.format import fetched, packages, selection
from astra.bundles.format.archive import Bundle
from astra.bundles.format.compare import Comparison, changed_files
from astra.bundles.format.manifest import RecordedAction, RecordedStep
from astra.bundles.format.noise import TimeSpan
from astra.bundles.replay.files import BundleFiles
from astra.bundles.replay.report import StepOutcome
from astra.cancel import Cancel
from astra.messages import Result
from astra.runtime.manual import ManualSession
from astra.sandbox.exec.packages import requested
from astra.settings import Settings
from astra.storage.trees.changes import Change, between
from astra.storage.trees.copies import with_entries
from astra.storage.trees.objects import EMPTY, Entry
from astra.storage.trees.rules import DRAFT, parents_and_self
from astra.storage.trees.writer import write
from astra.workbench.workspace.migration import was_never_recorded

_MAX_HASHES, _MAX_NAMES, _MAX_FOLDERS = 2000, 50_000, 5


class StepRunner:
    """Runs steps and compares their results.

    `max_timeout` is the longest that the user lets an action take, and `online` is whether they allowed any host.
    """

    def __init__(
        self,
        bundle: Bundle,
        files: BundleFiles,
        manual: ManualSession,
        settings: Settings,
        max_timeout: float,
        online: bool,
        cancel: Cancel,
    ) -> None:
        self._bundle, self._files, self._manual, self._cancel = bundle, files, manual, cancel
        self._settings, self._max_timeout, self._online = settings, max_timeout, online
        self._workbench, self._timeline = manual.workbench, manual.workbench.timeline
        self._began, manifest = time.time(), bundle.manifest
        then = TimeSpan(manifest.began, manifest.ended, manifest.environment.time_zone)
        heads = {repository.commit for repository in manifest.repositories if repository.commit}
        self._comparison = Comparison(then, then, heads, self._commits_among, self._paths_among)
        if manifest.is_from_0_1 and not settings.mount:
            self._workbench.execute(f"mkdir -p -- {shlex.join(files.mount_points())}", 60, cancel)

    def restore_setup(self, step: RecordedStep) -> StepOutcome:
        """Restore what set-up fetched, and then start the services, which may need it."""
        self._restore(step)
        self._workbench.begin_turn(self._settings)
        self._restart()
        setup = self._bundle.manifest.environment.setup or ""
        return StepOutcome(0, "setup", setup, "restored")

    def run(self, step: RecordedStep) -> Iterator[StepOutcome]:
        """Apply the user's edits, run the step's actions and checks, and yield an outcome for each."""
        if step.restarts:
            self._restart()
        self._write_files(self._files.edits(step))
        before = len(self._workbench.checkpoints(self._cancel))
        outcomes = self._restore_actions(step) if self._must_restore(step) else self._run_actions(step)
        may_compare = all(outcome.verdict in ("same", "different") for outcome in outcomes)
        last_action = max(len(outcomes) - 1, 0)
        for check in step.checks:
            result = self._workbench.execute(check.command, self._timeout(check), self._cancel, author="tool")
            outcomes.append(
                self._compare_result(StepOutcome(step.number, "check", check.command, "same"), check, result)
            )
        if outcomes and may_compare and (lines := self._file_differences(step, before)):
            last = outcomes[last_action]
            outcomes[last_action] = replace(last, verdict="different", details=[*last.details, *lines])
        yield from outcomes

    def _must_restore(self, step: RecordedStep) -> bool:
        """Whether the step fetched something that the bundle holds, and that this replay may not fetch."""
        return fetched.has(self._bundle, step.number) and not (
            self._settings.allow_install if _installs(step) else self._online
        )

    def _restore_actions(self, step: RecordedStep) -> list[StepOutcome]:
        """Restore all the step's actions, as the bundle has only the files that they left together."""
        self._restore(step)
        for action, skipped in step.actions:
            if not skipped:
                self._manual.put(action.command, Result(action.output, action.returncode, action.exception))
        if _installs(step):
            self._restart()
        return [
            StepOutcome(step.number, "action", action.command, "skipped" if skipped else "restored")
            for action, skipped in step.actions
        ]

    def _run_actions(self, step: RecordedStep) -> list[StepOutcome]:
        outcomes = [self._run_action(step.number, action, skipped) for action, skipped in step.actions]
        if not step.is_whole:
            self._write_files(self._files.made(step))
        return outcomes

    def _run_action(self, number: int, action: RecordedAction, skipped: str) -> StepOutcome:
        outcome = StepOutcome(number, "action", action.command, "same")
        if skipped:
            return replace(outcome, verdict="skipped", details=[f"It was {skipped} when it was recorded."])
        # An install that was refused then is refused now.
        may_install = self._settings.allow_install and action.returncode != -1
        result = self._manual.run(action.command, self._timeout(action) or 0, may_install=may_install)
        if requested(action.command) is not None and result.returncode == action.returncode:
            return outcome  # What a package manager says depends on the mirror. The packages are compared at the end.
        return self._compare_result(outcome, action, result)

    def _compare_result(self, outcome: StepOutcome, action: RecordedAction, result: Result) -> StepOutcome:
        self._cancel.check()
        now = TimeSpan(self._began, time.time(), self._comparison.then.zone)
        self._comparison = replace(self._comparison, now=now)
        lines = self._comparison.outputs(action.output, result.output, action.command)
        if result.returncode != action.returncode:
            replayed, recorded = _describe_status(result.returncode), _describe_status(action.returncode)
            lines.insert(0, f"It ended with {replayed}, and was recorded with {recorded}.")
        if lines and result.exception:
            lines.append(result.exception)
        return replace(outcome, verdict="different", details=lines) if lines else outcome

    def _file_differences(self, step: RecordedStep, since: int) -> list[str]:
        """Describe how the files changed since checkpoint `since` differ from those that the step changed before."""
        if step.files is None:
            return []
        changed, unseen = changed_files(self._changes(step.files, since)), set(step.unseen)
        shown = {
            path: entry
            for path, entry in changed.items()
            if not selection.is_private(path) and unseen.isdisjoint(parents_and_self(path))
        }
        # Ignored files were left out of the bundle, so a build may now make some that already existed in the recording.
        for path in self._files.ignored([path for path in shown if path not in step.files]):
            del shown[path]
        return self._comparison.files(step.files, self._timeline.trees, shown)

    def _changes(self, recorded: Container[str], since: int) -> list[Change]:
        """List the changes since checkpoint `since`. For a bundle of 0.1, list those that 0.1 would have seen."""
        saved = self._workbench.checkpoints(self._cancel)
        changes = self._timeline.changes(saved[since:])
        if not self._bundle.manifest.is_from_0_1:
            return changes
        in_sandbox = between(self._timeline.trees, saved[since - 1].sandbox or EMPTY, saved[-1].sandbox or EMPTY)
        by_checks = [change for change in in_sandbox if change.path in recorded]
        return by_checks + [
            change for change in changes if change.path in recorded or not was_never_recorded(change.path)
        ]

    def _timeout(self, action: RecordedAction) -> float | None:
        return min(filter(None, (action.timeout, self._max_timeout)), default=None)

    def _restore(self, step: RecordedStep) -> None:
        fetched.restore(self._bundle, step.number, self._workbench, packages.home(self._workbench))
        self._write_files(self._files.made(step))

    def _restart(self) -> None:
        self._workbench.restart("the recording was")

    def _write_files(self, edits: Mapping[str, Entry | None]) -> None:
        """Write files into the replay's folder from the host, as the user did in the recorded run."""
        if edits:
            self._workbench.checkpoints(self._cancel)
            trees, now = self._timeline.trees, self._timeline.sides.base
            changes = between(trees, now, with_entries(trees, self._manual.session.id, now, edits))
            changes = [change for change in changes if not (change.is_folder and change.before and change.after)]
            write(trees, self._workbench.source, changes, f"{DRAFT}replay")

    def _commits_among(self, hashes: Set[str]) -> set[str]:
        names = sorted(hashes)[:_MAX_HASHES]
        folders = ["./" + repository.folder for repository in self._bundle.manifest.repositories] or ["."]
        found: set[str] = set()
        for folder in folders[:20]:
            question = f"printf '%s\\n' {' '.join(names)} | git -C {shlex.quote(folder)} cat-file --batch-check"
            answer = self._workbench.execute(question, 60, self._cancel, max_output=1 << 20).output.split("\n")
            commits = [line.split()[0] for line in answer if " commit " in line]
            found |= {name for name in names if any(commit.startswith(name) for commit in commits)}
        return found

    def _paths_among(self, names: Set[str], folders: Sequence[str]) -> set[str]:
        asked = sorted(names)[:_MAX_NAMES]
        look = 'n=0; for name; do [ -e "$name" ] || [ -L "$name" ] && echo $n; n=$((n + 1)); done'
        lines = [f"set -- {shlex.join(asked)}", look]
        lines += [f"cd -- {shlex.quote(folder)} && {{ {look}; }}" for folder in folders[:_MAX_FOLDERS]]
        answer = self._workbench.execute("\n".join(lines), 60, self._cancel, max_output=1 << 20).output
        numbers = set(answer.split("\n"))
        return {name for number, name in enumerate(asked) if str(number) in numbers}


def _installs(step: RecordedStep) -> bool:
    return any(requested(action.command) is not None for action, _ in step.actions)


def _describe_status(returncode: int) -> str:
    return "no exit status" if returncode == -1 else f"status {returncode}"
