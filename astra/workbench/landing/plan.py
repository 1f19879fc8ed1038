"""Planning a landing, so that the user sees all of it before anything is written."""

from collections.abc import Callable
from dataclasses import dataclass

from astra.base.text import listed
from astra.base.untrusted.checkout import find_checkout
from astra.base.untrusted.git import Git, GitError, ask
from astra.base.untrusted.user_config import UserConfig, inspecting_as_user, read_user_config
from astra.storage.sessions.state import LandingState
from astra.storage.trees.plan import PlannedChange
from astra.workbench.landing import switch
from astra.workbench.landing.build import Builder, Built, drafting
from astra.workbench.landing.commits import agents_tip, users_signature
from astra.workbench.landing.repository import Position, branches, check_name, name_from, read_position
from astra.workbench.workspace.applying import bring_out
from astra.workbench.workspace.host import HostWorkspace


@dataclass(frozen=True)
class Landing:
    """A planned landing. If it has no commits, the work is on `branch` already, and `carry_out` changes nothing."""

    config: UserConfig
    start: Position
    branch: str
    base: str
    """The branch that a pull request goes into, or "" if that is unknown."""
    built: Built
    files: dict[str, str]
    """What the branch does to each path, counting earlier landings on it."""
    subjects: list[str]
    """The first lines of the agent's own commits on the branch, also counting earlier landings."""
    writes: list[PlannedChange]
    """The changes that are first brought from the session's copy into the user's folder."""
    is_anonymous: bool
    """git has no name and address for the user, so the last commit is in astra's."""
    carry_out: Callable[[], None]


def plan_landing(workspace: HostWorkspace, name: str | None, title: str, message: str) -> Landing:
    """Plan to land on the branch `name`, or on one that is named after `title`.

    `message` is for the commit of what the agent left uncommitted.
    """
    session = workspace.session
    outgoing, folder, held = bring_out(workspace)
    if not (checkout := find_checkout(workspace.folder)):
        raise GitError(f"{workspace.folder} is not in a git repository that astra can use. `git init` makes one.")
    if clashes := [step.path for step in outgoing.clashes]:
        raise GitError(f"You and the agent both changed {listed(clashes)}. Run `astra apply {session.id}` first.")
    workspace.release_commits()
    switch.remove_stale_locks(checkout, session.id)
    config, last = read_user_config(checkout), session.state.landing
    with inspecting_as_user(config) as git:
        tip = agents_tip(git, session.state.sandbox, is_subfolder=workspace.folder != checkout.top)
        start, signature = read_position(git, checkout, tip), users_signature(git)
        branch, old_tip = _choose_branch(git, start, last, name, title)
        with drafting(git) as draft:
            built = Builder(draft, config, start, workspace, folder, held).build(tip, signature, message)
    if last and last.branch == branch == start.branch:
        base, files = last.base, _added_up(last.files, built.actions)
        subjects = [*last.subjects, *built.agents_subjects]
    elif built.tip:
        base, files = start.branch if start.commit else "", built.actions
        subjects = built.agents_subjects
    else:
        raise GitError(_why_nothing(workspace, built))

    def carry_out() -> None:
        if failed := outgoing.carry_out() if outgoing.steps else []:
            raise GitError(f"Nothing was landed, as {failed[0].path} could not be written: {failed[0].clash}.")
        record = LandingState(branch=branch, base=base, files=files, subjects=subjects)
        if built.tip:
            move = switch.Switch(start, branch, old_tip, built.tip, built.pack, built.lfs_objects, built.index)
            session.state.landing = record.model_copy(update={"unfinished": [old_tip, built.tip]})
            session.save()
            switch.carry_out(move, config, workspace.timeline.trees, session.id)
        session.state.landing = record
        session.save()

    return Landing(config, start, branch, base, built, files, subjects, outgoing.steps, not signature, carry_out)


def _choose_branch(
    git: Git, start: Position, last: LandingState | None, name: str | None, title: str
) -> tuple[str, str]:
    """Return the branch to land on, and its present commit if it exists.

    The session's own branch is used again if the user is on it, or if a kill kept them from getting there.
    """
    existing = branches(git)
    if last and name in (None, last.branch):
        tip = existing.get(last.branch, "")
        if last.branch == start.branch or tip in last.unfinished:
            return last.branch, tip
    if name is None:
        remote = ask(git, "for-each-ref", "--format=%(refname:lstrip=3)", "refs/remotes").split()
        return name_from(title, {*existing, *remote}), ""
    check_name(git, name, set(existing))
    return name, ""


def _added_up(earlier: dict[str, str], later: dict[str, str]) -> dict[str, str]:
    """Return what two landings in a row do to each path."""
    together = {("create", "update"): "create", ("create", "delete"): "", ("delete", "create"): "update"}
    actions = earlier | {path: together.get((earlier.get(path, ""), action), action) for path, action in later.items()}
    return {path: action for path, action in actions.items() if action}


def _why_nothing(workspace: HostWorkspace, built: Built) -> str:
    text = f"There is nothing to land: your folder has no uncommitted change of session {workspace.session.id}"
    if built.left_out:
        text += f" that can be committed. Left out: {listed([f'{p} ({why})' for p, why in built.left_out.items()])}"
    state = workspace.session.state
    landed = [state.landing.branch] if state.landing and not state.landing.unfinished else []
    places = landed or state.sandbox.branches
    return f"{text}." + (f" Its commits are on {listed(places)}." if places else "")
