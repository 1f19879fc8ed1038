"""Undo, rewind and apply. Each is planned first, so that the user sees every path before it is written."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass

from astra.base.callbacks import discard
from astra.cancel import Cancel
from astra.errors import UsageError
from astra.storage.sessions.store import SessionStore
from astra.storage.trees.changes import Change, between, reverse
from astra.storage.trees.copies import with_changes, with_subtrees
from astra.storage.trees.objects import Entry
from astra.storage.trees.plan import PlannedChange, merge_changes, planned_changes
from astra.storage.trees.rules import git_folder, is_within, parents_and_self
from astra.storage.trees.writer import JUST_CHANGED
from astra.workbench.guard.auto_run import with_dependants
from astra.workbench.history.fork import duplicate, truncate_to_step
from astra.workbench.history.timeline import Checkpoint, Timeline, trailing_undos
from astra.workbench.workspace import private
from astra.workbench.workspace.host import HostWorkspace
from astra.workbench.workspace.journal import Transition
from astra.workbench.workspace.new_repositories import new_repositories, plan_repository_undo

_ROUNDS = 5
"""How many times a file is merged again, if the user keeps saving it just as it is about to be replaced."""


@dataclass(frozen=True)
class Operation:
    """A planned undo, rewind or apply. It does not change the user's folder until `carry_out` is called."""

    title: str
    steps: list[PlannedChange]
    """The changes, in order of path. A path that needs no change has no step."""
    carry_out: Callable[[], list[PlannedChange]]
    """Makes the changes, and returns the steps that could not be written."""
    is_done: bool = False
    """A kill had cut off the same operation, and planning has finished it, so nothing is left to do."""

    @property
    def clashes(self) -> list[PlannedChange]:
        return [step for step in self.steps if step.clash]


def undo(workspace: HostWorkspace) -> Operation:
    """Plan to take back the agent's changes. If the last thing done was an undo, plan to take that back instead."""
    timeline, session = workspace.timeline, workspace.session
    finished = _catch_up(workspace)
    if finished and finished.checkpoint and finished.checkpoint.kind == "undo":
        return Operation(f"Finished the undo of {session.id} that was cut off", [], list, is_done=True)
    undos = trailing_undos(timeline.checkpoints)
    is_redo = len(undos) % 2 == 1
    changes = reverse(timeline.changes([timeline.checkpoints[undos[-1]]] if is_redo else timeline.checkpoints))
    held = _held_before(timeline, timeline.checkpoints[undos[-1]]) if is_redo else []
    transition, steps = _plan_revert(workspace, changes, {change.path for change in held})
    if held and workspace.syncs_out:
        store, sides = timeline.trees, transition.sides
        waiting = {change.path for change in between(store, sides.base, sides.work)}
        applied = [change for change in held if change.path in waiting]
        transition.sides = sides.replace(base=merge_changes(store, session.id, sides.base, applied)[0])
        transition.wanted = merge_changes(store, session.id, transition.wanted, applied)[0]

    def note_for_model() -> None:
        session.state.conversation.undone = not is_redo

    def carry_out() -> list[PlannedChange]:
        work = timeline.sides.work
        failed = _carry_out(workspace, transition, steps, note_for_model)
        # What has not been taken back in the user's folder is still the agent's change, and must stay in `diff`.
        places = {step.path for step in failed}
        since = between(timeline.trees, timeline.sides.work, work) if places else []
        if edits := {change.path: change.after for change in since if is_within(change.path, places)}:
            workspace.sync.rewrite(edits)
        return failed

    where = "" if workspace.syncs_out else f" in its copy (`astra apply {session.id}` then brings that over)"
    title = f"Take back {'the last undo' if is_redo else 'the changes'} of {session.id}{where}"
    return Operation(title, steps, carry_out)


def rewind(
    workspace: HostWorkspace, sessions: SessionStore, step: int, length: int, kept_as: Callable[[str], object]
) -> Operation:
    """Plan to go back to just after `step`, when there were `length` messages. The user's own edits stay.

    The present state is first saved as a new session, and `kept_as` is called with that session's id.
    """
    timeline, store, session = workspace.timeline, workspace.timeline.trees, workspace.session
    timeline.until(step)  # This refuses a wrong step before anything is recorded.
    _catch_up(workspace)
    kept = timeline.until(step)
    later = reverse(timeline.changes(timeline.checkpoints[len(kept) :]))
    transition, steps = _plan_revert(workspace, later, {change.path for change in timeline.changes(kept)})
    # The dependencies and the private git directories go back to that step too.
    edits = between(store, kept[-1].after, transition.sides.work)
    sandbox = with_changes(
        store, session.id, kept[-1].sandbox or kept[-1].after, [c for c in edits if not git_folder(c.path)]
    )
    sides = transition.sides.replace(sandbox=sandbox, clashes=[], unresolved=[])

    def carry_out() -> list[PlannedChange]:
        backup = duplicate(sessions, timeline, workspace.identity)
        backup.session.header.title = f"Before rewinding {session.id} to step {step}"
        backup.pin([transition.checkpoint] if transition.checkpoint else [], transition.sides)
        backup.advance(transition.sides, transition.checkpoint)
        kept_as(backup.session.id)
        rewinding = transition.model_copy(update={"sides": sides, "checkpoint": None})
        failed = _carry_out(
            workspace, rewinding, steps, lambda: truncate_to_step(timeline, step, length, timeline.sides)
        )
        sessions.write_file(session)
        return failed

    return Operation(f"Rewind {session.id} to step {step}", steps, carry_out)


def apply_changes(workspace: HostWorkspace, names: Sequence[str] = ()) -> Operation:
    """Plan to write the held changes to the user's folder.

    `names` limits that to some paths. A named path also brings out the agent's side of a clash, or a by-product.
    """
    timeline, store, owner = workspace.timeline, workspace.timeline.trees, workspace.session.id
    _catch_up(workspace)
    old, places = timeline.sides, {workspace.relative_path(name, "The path") for name in names}

    def is_named(path: str) -> bool:
        return "." in places or is_within(path, places)

    extra = [c for c in (*private.by_products(store, old), *old.set_aside) if is_named(c.path)] if places else []
    sides = old.replace(
        work=with_changes(store, owner, old.work, extra),
        sandbox=with_changes(store, owner, old.sandbox, extra),
        clashes=[clash for clash in old.clashes if not is_named(clash[0])],
        unresolved=[path for path in old.unresolved if not is_named(path)],
    )
    waiting = between(store, sides.base, sides.work)
    due = [change for change in waiting if not places or is_named(change.path)]
    if unknown := sorted(p for p in places - {"."} if not any(is_within(change.path, {p}) for change in due)):
        raise UsageError(f"Session {owner} holds no change to {unknown[0]}. `astra diff {owner}` shows what it has.")
    if not due and workspace.syncs_out:
        raise UsageError(f"All the changes of {owner} are in your folder already, and nothing is held back.")
    transition, clashes = workspace.sync.plan_outgoing(
        sides, lambda _: {c.path for c in waiting} - {c.path for c in due}
    )
    repositories = {} if places else new_repositories(timeline, workspace.user_folder, workspace.emit)
    transition.wanted = with_subtrees(store, owner, transition.wanted, repositories)
    after = with_subtrees(store, owner, sides.work, repositories)
    transition.checkpoint = Checkpoint(step=workspace.session.info.n_steps, before=old.work, after=after)
    steps = planned_changes(between(store, transition.found, transition.wanted), due, clashes)
    title = f"Apply the changes of {owner} to {workspace.folder}"
    return Operation(title, steps, lambda: _carry_out(workspace, transition, steps, discard))


def _held_before(timeline: Timeline, undo: Checkpoint) -> list[Change]:
    """For each path that was held before an undo, return the change that restores the user's version of that time."""
    held = between(timeline.trees, undo.base or undo.before, undo.before)
    return [Change(path, timeline.trees.find(undo.after, path), applied) for path, applied, _ in held]


def _catch_up(workspace: HostWorkspace) -> Transition | None:
    """Bring the timeline up to date before planning. Returns the cut-off write that this finished, if there was one."""
    workspace.timeline.until(None)  # This raises if the session has never run.
    finished = workspace.catch_up()
    if workspace.syncs_out:
        workspace.bring_in()
    return finished


def _plan_revert(
    workspace: HostWorkspace, changes: list[Change], remaining: Set[str]
) -> tuple[Transition, list[PlannedChange]]:
    """Plan to make `changes`, which reverse some of the agent's, in the session and in the user's folder.

    `remaining` are the paths that still have changes of the agent's afterwards. Only those can need holding back.
    """
    timeline, store, owner = workspace.timeline, workspace.timeline.trees, workspace.session.id
    old = timeline.sides
    due = [change for change in changes if not git_folder(change.path)]
    work, clashes = merge_changes(store, owner, old.work, due)
    if spared := _blocked_renames(due, clashes.keys()):
        work, clashes = merge_changes(store, owner, old.work, [c for c in due if c.path not in spared])
        clashes |= spared
    clashes |= {path: "it now holds a credential" for path in clashes if path in old.hidden}
    edits = between(store, old.work, work)
    sides = old.replace(work=work, sandbox=with_changes(store, owner, old.sandbox, edits))
    before, after, transition = old.work, work, Transition(sides=sides)
    unwritten: set[str] = set()
    if workspace.syncs_out:

        def hold(pending: Sequence[Change]) -> Set[str]:
            unasked = workspace.sync.auto_run_paths(work, pending) & remaining if workspace.holds_back else set()
            held = unasked | ({c.path for c in pending} - {c.path for c in edits})
            # A folder that stays only for the sake of a held file does not hold the rest of what is in it.
            above = {part for path in held for part in parents_and_self(path)[:-1]}
            removed = {c.path for c in pending if not (c.after and c.after.is_folder)}
            return with_dependants(pending, held - (above & removed))

        transition, more = workspace.sync.plan_outgoing(sides, hold)
        unwritten = {c.path for now in (old, transition.sides) for c in between(store, now.base, now.work)}
        unwritten -= {change.path for change in between(store, transition.found, transition.wanted)}
        found, wanted, used = plan_repository_undo(store, owner, workspace.folder, changes)
        clashes |= more | used
        gone: dict[str, Entry | None] = {path: None for path, entry in wanted.items() if not entry}
        transition = Transition(
            sides=transition.sides.replace(sandbox=with_subtrees(store, owner, sides.sandbox, gone)),
            found=with_subtrees(store, owner, transition.found, found),
            wanted=with_subtrees(store, owner, transition.wanted, wanted),
        )
        before, after = with_subtrees(store, owner, before, found), with_subtrees(store, owner, after, wanted)
    step = workspace.session.info.n_steps
    transition.checkpoint = Checkpoint(step=step, before=before, after=after, kind="undo", base=old.base)
    steps = planned_changes(between(store, before, after), changes, clashes)
    return transition, [each._replace(is_held=each.path in unwritten) for each in steps]


def _blocked_renames(changes: Sequence[Change], clashes: Set[str]) -> dict[str, str]:
    """Return the renamed files whose old names are now taken, with the reason. Removing one would lose its content."""
    taken = {new.id: path for path, old, new in changes if path in clashes and not old and new and new.size}
    removed = ((path, old.id) for path, old, new in changes if old and not new)
    return {path: f"its old name, {taken[id]}, is in use" for path, id in removed if id in taken}


def _carry_out(
    workspace: HostWorkspace, transition: Transition, steps: list[PlannedChange], also: Callable[[], object]
) -> list[PlannedChange]:
    failures = workspace.journal.carry_out(transition, also)
    for _ in range(_ROUNDS):
        if not (saved := {path for path, reason in failures.items() if reason == JUST_CHANGED}):
            break
        failures = {path: reason for path, reason in failures.items() if path not in saved} | _merge_again(
            workspace, saved
        )
    return [step.kept(failures[step.path]) for step in steps if step.path in failures]


def _merge_again(workspace: HostWorkspace, paths: Set[str]) -> dict[str, str]:
    """Merge the changes that wait at these paths with what the user has saved since the plan. Returns the failures."""
    sides = workspace.timeline.sides
    waiting = {change.path for change in between(workspace.timeline.trees, sides.base, sides.work)}
    workspace.user_folder.scan(Cancel())
    transition, clashes = workspace.sync.plan_outgoing(sides, lambda _: waiting - paths)
    left = {path: clashes.get(path, JUST_CHANGED) for path in paths if path in clashes or path not in waiting}
    return left | workspace.journal.carry_out(transition)
