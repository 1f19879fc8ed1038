"""Planning a chat's undo and redo. They go by requests, and spare what the user's own commands changed.

The caller of each function has called `operations.catch_up`.
"""

from astra.agent.requests import tasks, undone_tasks
from astra.errors import UsageError
from astra.workbench.history.timeline import Undo
from astra.workbench.history.undos import in_force, standing
from astra.workbench.workspace import operations
from astra.workbench.workspace.host import HostWorkspace
from astra.workbench.workspace.operations import Operation


def undo_request(workspace: HostWorkspace) -> Operation | None:
    """Plan to take back the last request whose changes still stand, and what background jobs have written since."""
    session, checkpoints = workspace.session, workspace.timeline.checkpoints
    undos, work = in_force(checkpoints), standing(checkpoints)
    changing = {checkpoint.step for checkpoint in work if checkpoint.before != checkpoint.after}
    for task in reversed(tasks(session.messages)):
        since = task.steps.start
        if not task.has_acted or changing.isdisjoint(task.steps) or any(undo.covers(since) for undo in undos):
            continue
        if 1 < since <= session.state.thinned_until:
            raise UsageError("The checkpoints between the earlier requests were dropped to save disk. Use /undo all.")
        later = [checkpoint for checkpoint in work if checkpoint.step >= since]
        title = f'Take back "{task.label}"'
        if (operation := operations.take_back(workspace, title, later, Undo(scope="request", since=since))).steps:
            return operation
    return None


def undo_all(workspace: HostWorkspace) -> Operation | None:
    checkpoints = [checkpoint for checkpoint in workspace.timeline.checkpoints if not checkpoint.by_user]
    operation = operations.take_back(workspace, "Take back the whole session", checkpoints, Undo(scope="all"))
    return operation if operation.steps else None


def redo(workspace: HostWorkspace) -> Operation | None:
    checkpoints = workspace.timeline.checkpoints
    if not (undos := in_force(checkpoints)):
        return None
    last = undos[-1].undo
    undone = (task for task in undone_tasks(workspace.session.messages, checkpoints) if task.steps.start == last.since)
    name = next((f'"{task.label}"' for task in undone), "what the last undo took")
    return operations.redo(workspace, f"Bring back {name}")
