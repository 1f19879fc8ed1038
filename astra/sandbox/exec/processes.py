"""Deciding which processes in the container belong to an action."""

from collections import defaultdict
from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    session: int
    started: int
    """The time at which it started, in clock ticks since boot."""
    zombie: bool = False

    @classmethod
    def parse(cls, line: bytes) -> Self:
        """Parse a pid and the fields that follow the name in /proc/PID/stat. Anything else raises ValueError."""
        pid, state, parent, _, session, *later_fields = line.split()
        threads, _, started = later_fields[13:16]
        return cls(int(pid), int(parent), int(session), int(started), zombie=state == b"Z" and int(threads) <= 1)


@dataclass(frozen=True)
class ActionStart:
    """The moment at which an action began. Its shell was started earlier, and waited for the script."""

    shell: Process
    tick: int
    newest_pid: int

    def is_after(self, process: Process) -> bool:
        """Say whether the process is older than the action. The action's own shell does not count as older."""
        # A tick lasts 10 ms, which is time enough for two actions. Within one tick, pids give the order.
        return (process.started, process.pid) <= (self.tick, self.newest_pid) and process.pid != self.shell.pid


BEFORE_ALL_ACTIONS = ActionStart(Process(pid=0, parent=-1, session=-1, started=0), tick=0, newest_pid=0)
"""The start of an imaginary action that began before every process, and so includes all the real actions' jobs."""


def started_by(action: ActionStart, table: Iterable[Process], terminals: Set[int] = frozenset()) -> list[Process]:
    """Return an action's shell and the live processes that it has started, sparing earlier jobs and astra's own.

    A process can leave its group, its session and its parent, and clear its environment. But it cannot make itself
    older, become the child of another job, or join another job's session. So a process belongs to the action unless it
    is older, or is tied to an older one by descent or by session.

    What the engine has started is spared too, except in the sessions that `terminals` names.
    """
    processes = [process for process in table if not process.zombie]
    children: defaultdict[int, list[Process]] = defaultdict(list)
    for process in processes:
        children[process.parent].append(process)

    # Only the engine can start a process whose parent is 0.
    older = [p for p in processes if action.is_after(p) or (p.parent == 0 and p.session not in terminals)]
    sessions = {process.session for process in older} - {action.shell.session}
    pending = older + [process for process in processes if process.session in sessions]
    spared: set[int] = set()
    while pending:
        process = pending.pop()
        if process.pid not in spared:
            spared.add(process.pid)
            # Init adopts every orphan and the runner starts every action, so being their child proves nothing.
            pending += [] if process.pid in (1, action.shell.parent) else children[process.pid]
    return [process for process in processes if process.pid not in spared]


def jobs(table: Iterable[Process], terminals: Set[int] = frozenset()) -> list[Process]:
    """Return what any action has left running, which is all but init's session and the shells that astra opened."""
    return started_by(BEFORE_ALL_ACTIONS, table, terminals)


def on_terminal(leader: int, table: Iterable[Process]) -> list[Process]:
    """Return the live processes in the session of a terminal's first process, and their descendants."""
    processes = [process for process in table if not process.zombie]
    pids = {process.pid for process in processes if process.session == leader}
    while children := {process.pid for process in processes if process.parent in pids} - pids:
        pids |= children
    return [process for process in processes if process.pid in pids]
