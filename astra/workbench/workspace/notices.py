"""The wording of what the user and the model are told about the workspace."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import accumulate, repeat

from astra.base.text import counted, listed, size
from astra.base.threads import call_after
from astra.events import Emit, Notice
from astra.workbench.guard.budget import BUDGET


def showing_progress(emit: Emit, progress: Callable[[], str]) -> AbstractContextManager[None]:
    """Show the block's progress if it lasts more than a second, and less and less often from then on."""
    pauses = accumulate(repeat(1.5), lambda pause, factor: min(pause * factor, 10))
    return call_after(1, lambda: emit(Notice(progress(), "progress")), pauses)


def hidden(paths: Sequence[str]) -> str:
    return f"Hid {counted(len(paths), 'untracked credential')}: {listed(paths)}. --expose PATH lets one in."


def written_to_stand_ins(paths: Sequence[str]) -> str:
    return f"The agent wrote to its empty {listed(paths)}, and yours stays as it is. --expose PATH lets it edit yours."


def kept_in(paths: Sequence[str], session: str) -> str:
    """Word the notice for files that the agent wrote at paths where the user has something that is never synced."""
    return (
        f"Left in the sandbox, as the user's folder has a cache, dependencies or other uncopied files there: "
        f"{listed(paths)}. `astra apply {session} PATH` brings one out."
    )


def too_much(omitted: Sequence[str], read_only: Sequence[str]) -> str:
    """Word the notice for data that is past the size budget."""
    fate = f"These are there read-only, and the rest is absent: {listed(read_only)}." if read_only else "It is absent."
    fate = "It is there read-only." if omitted == read_only else fate
    return f"Untracked data past {size(BUDGET)} was not copied into the sandbox: {listed(omitted)}. {fate}"


def with_reasons(paths: Mapping[str, str]) -> str:
    return listed([f"{path} ({reason})" for path, reason in sorted(paths.items())])


def clash_for_user(paths: Sequence[str], session: str) -> str:
    return (
        f"You and the agent both changed {listed(paths)}. Your version stands. `astra diff {session}` shows the "
        f"agent's, and `astra apply {session} PATH` takes that instead."
    )


def clash_for_model(paths: Sequence[str]) -> str:
    return (
        f"Your change to {listed(paths)} clashed with the user's own, and was taken out. The user's version stands. "
        "Read it again, and make your change on top of it."
    )


def users_edits(paths: Sequence[str]) -> str:
    return f"The user has changed {listed(paths)}. Look again before you rely on what you read there."


def held(paths: Sequence[str], session: str) -> str:
    return (
        f"Held back {listed(paths)}, which the host could run unasked. `astra diff {session}` shows the changes, "
        f"and `astra apply {session}` puts them in place."
    )
