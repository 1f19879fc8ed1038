"""Prints changes to files as patches, line counts and lists of paths."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence

from astra.base.text import counted, visible
from astra.storage.trees.changes import Change
from astra.storage.trees.patch import LineCount, line_counts, patch
from astra.storage.trees.plan import PlannedChange
from astra.workbench.guard.names import is_auto_run_path
from astra.workbench.history.ignored import held, ignored
from astra.workbench.history.timeline import Timeline

_COLOURS = {"+++": "1", "---": "1", "dif": "1", "+": "32", "-": "31", "@": "36"}


def print_changes(timeline: Timeline, changes: Sequence[Change], set_aside: Sequence[Change], *, stat: bool) -> None:
    """Print a session's changes. Remarks start with `#`, so `git apply` still accepts the output."""
    store, session, left_out = timeline.trees, timeline.session.id, ignored(timeline, changes)

    def print_part(part: Iterable[Change]) -> None:
        if stat:
            _print_lines(stat_lines(line_counts(store, part)))
        else:
            print_patch(patch(store, part))

    print_part(change for change in changes if change.path not in left_out)
    if left_out:
        verbs = {c.path: "changed" if c.before and c.after else "new" if c.after else "deleted" for c in changes}
        rows = (f"#   {verbs[path]:<8} {one_line(path)}" for path in sorted(left_out))
        _print_lines(["# Ignored by git, and so left out of a patch:", *rows])
    if waiting := sorted(held(timeline) & {change.path for change in changes if not change.is_folder}):
        _print_lines([f"# Not in your folder until `astra apply {session}`:", *(f"#   {one_line(p)}" for p in waiting)])
    if set_aside:
        _print_lines([f"# Set aside, as you changed the same. `astra apply {session} PATH` takes the agent's version:"])
        print_part(set_aside)


def print_patch(pieces: Iterable[bytes]) -> None:
    """Print a patch. A pipe gets the exact bytes, and a terminal gets colour with control characters escaped."""
    if not sys.stdout.isatty():
        sys.stdout.buffer.writelines(pieces)
        return
    for piece in pieces:
        for line in visible(piece.decode(errors="replace")).split("\n")[:-1]:
            colour = None if os.environ.get("NO_COLOR") else _COLOURS.get(line[:3]) or _COLOURS.get(line[:1])
            sys.stdout.write(f"\x1b[{colour}m{line}\x1b[m\n" if colour else f"{line}\n")


def stat_lines(counts: list[LineCount]) -> Iterator[str]:
    for count in counts:
        yield f"{'binary' if count.binary else f'+{count.added} -{count.removed}':>14}  {one_line(count.path)}"
    added, removed = sum(count.added for count in counts), sum(count.removed for count in counts)
    yield f"{counted(len(counts), 'file')} changed, +{added} -{removed}"


def plan_lines(steps: Iterable[PlannedChange]) -> Iterator[str]:
    for step in steps:
        entry = step.wanted or step.found
        remark = f"  (clash: {step.clash})" if step.clash else ""
        if step.is_held and not remark:
            remark = "  (in the session only)"
        elif step.wanted and not remark and is_auto_run_path(step.path):
            remark = "  (the host may run this unasked)"
        yield f"  {step.action:<6}  {one_line(step.path)}{'/' if entry and entry.is_folder else ''}{remark}"


def _print_lines(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{visible(line)}\n" for line in lines)
    sys.stdout.flush()


def one_line(path: str) -> str:
    return path.replace("\n", "\\n")
