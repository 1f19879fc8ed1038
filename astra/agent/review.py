"""What follows from a verdict: the work is accepted, goes back to the model, or ends the run."""

from dataclasses import dataclass

from astra.agent.check_runs import DECLINED, CheckRuns
from astra.agent.prompts import prompt
from astra.agent.submission import Submission
from astra.base.text import listed
from astra.cancel import Cancel
from astra.errors import Status, Stop
from astra.events import Emit, Notice
from astra.info import Verification
from astra.models.routing.jev import Jev
from astra.project.checks.verifier import Verifier
from astra.workbench.history.timeline import Checkpoint

MAX_REPAIRS = 2
_NOTICES = {
    "failed": "The check failed. Repair {number} of {most}.",
    "no_new_failures": "The check has only old failures. The model is told, in case they are its task.",
    "weakened": "The check no longer runs a test that would fail. Repair {number} of {most}.",
}


@dataclass
class Reviewer:
    verifier: Verifier
    runs: CheckRuns
    jev: Jev
    emit: Emit
    whole_check: bool
    """Run the whole check at once, without first trying the tests that are nearest to the changes."""
    concern: str = ""
    """Why a person should look at the work that was last accepted, if they should."""
    _repairs: int = 0
    _sent_back: tuple[str, int] | None = None
    """The files that last went back to the model, and the number of installs by then."""
    _trees: tuple[str, str] = ("", "")
    """The files that were last checked, and those that the check left, which may have rewritten some."""

    def review(self, checkpoints: list[Checkpoint], cancel: Cancel) -> str | None:
        """Judge the work of these checkpoints. Return what to tell the model, or None if the task is over."""
        tree = self._current_tree(cancel)
        tree = self._trees[0] if tree == self._trees[1] else tree
        work, may_repair = Submission(self.runs, checkpoints, tree, cancel), self._may_repair(tree)
        verdict = self.verifier.verify(work, narrow_first=may_repair and not self.whole_check)
        advice = None
        if verdict.state in ("failed", "no_new_failures") and may_repair:
            paths = [change.path for change in work.changes]
            advice = self.jev.recovery(verdict.check or "", paths, verdict.failures, cancel)
        if verdict.state in _NOTICES:
            self._trees = (tree, self._current_tree(cancel))
        if advice == "broaden" and not self.whole_check:
            self.whole_check = True
            return self.review(checkpoints, cancel)
        return self.settle(verdict, tree, may_repair=advice != "escalate")

    def settle(self, verdict: Verification, files: str, *, may_repair: bool = True) -> str | None:
        """Record the verdict on `files`. Then accept the work, ask for a repair, or stop."""
        if self._is_unchanged(files):
            self._repairs -= 1  # The model did not take up the last one.
        session = self.runs.workbench.session
        verdict.repairs, session.info.verification = self._repairs, verdict
        if verdict.state != "unchanged":
            session.state.conversation.verdicts[session.info.n_steps] = verdict
        if verdict.state in _NOTICES and may_repair and self._may_repair(files):
            self._sent_back = (files, self.runs.installs)
            return self._ask_for_repair(verdict)
        if verdict.state in ("failed", "blocked"):
            raise Stop(Status.VERIFICATION_FAILED, self._rejection(verdict, files))
        self.concern = self._concern(verdict)
        return None

    def _current_tree(self, cancel: Cancel) -> str:
        self.runs.workbench.checkpoints(cancel)
        return self.runs.workbench.timeline.sides.work

    def _is_unchanged(self, files: str) -> bool:
        return self._sent_back == (files, self.runs.installs)

    def _may_repair(self, files: str) -> bool:
        return self._repairs < MAX_REPAIRS and not self._is_unchanged(files)

    def _ask_for_repair(self, verdict: Verification) -> str:
        self._repairs += 1
        self.emit(Notice(_NOTICES[verdict.state].format(number=self._repairs, most=MAX_REPAIRS)))
        saved, self.runs.saved_output = self.runs.saved_output, None
        whole = f"\nThe whole output is in {saved}." if saved and verdict.state != "weakened" else ""
        old = f"These failed before you began, too: {listed(verdict.predating)}." if verdict.predating else ""
        return prompt(
            f"check-{verdict.state.replace('_', '-')}",
            check=verdict.check,
            detail=(verdict.detail or "") + whole,
            predating=old,
            hidden=listed(verdict.weakened) or "some of them",
            left=MAX_REPAIRS - self._repairs,
        )

    def _rejection(self, verdict: Verification, files: str) -> str:
        if verdict.state == "failed" and self._is_unchanged(files):
            return f"`{verdict.check}` failed, and the agent submitted the same files again."
        if verdict.state == "failed":
            return f"`{verdict.check}` failed after {verdict.repairs} of {MAX_REPAIRS} repairs."
        workbench = self.runs.workbench
        if verdict.detail == DECLINED.summary:
            remedy = "Allow it"
        elif workbench.session.state.sandbox.setup or workbench.settings.setup not in (None, "none"):
            remedy = "Set-up did not provide that. Resume with a --setup CMD or an --image that does"
        else:
            remedy = "Resume with --setup auto to fetch what it needs, or with an --image that has it"
        cause = (verdict.detail or "").rstrip(".")
        return f"`{verdict.check}` could not start. {cause}. {remedy}, or give --no-verify to do without the check."

    def _concern(self, verdict: Verification) -> str:
        if verdict.state == "weakened":
            which = listed(verdict.weakened) or "the tests as they were"
            return f"The agent removed, skipped or deselected tests of `{verdict.check}` that would fail: {which}."
        if verdict.state == "no_new_failures" and self.runs.workbench.settings.accept != "no-new-failures":
            return (
                f"`{verdict.check}` has no new failures, but these failed at the start and still do: "
                f"{listed(verdict.failures)}. With --accept no-new-failures, such a run exits 0."
            )
        return ""
