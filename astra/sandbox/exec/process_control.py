"""Killing an action from inside the container, since Docker cannot kill an exec."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from astra.sandbox.engine.container import Container
from astra.sandbox.exec.processes import Process
from astra.sandbox.exec.shell import Shell

_ALL_PROCESSES = "-1"

Select = Callable[[list[Process]], list[Process]]
"""Picks the processes to kill from all those of the container."""


class ProcessControl:
    """Lists and signals the container's processes, through a shell that runs as the actions' user."""

    def __init__(self, container: Container, user: str) -> None:
        self._container = container
        self._user = user
        # Sending a signal needs only the same user, but opening a process's files in /proc needs the same group too.
        # With another group, this shell can kill an action, and the action cannot write to this shell's input.
        uid, _, gid = user.partition(":")
        self.shell = Shell(container, f"{uid}:{65534 if gid == '65533' else 65533}", "process-control")
        self.terminal_sessions: set[int] = set()
        """The session id of every terminal so far. A process can outlive its terminal."""

    def processes(self) -> list[Process]:
        table = []
        for line in self.shell.call("processes", timeout=5).splitlines():
            with suppress(ValueError):  # It exited while it was being read.
                table.append(Process.parse(line))
        return table

    def kill(self, select: Select, grace: float = 0.5) -> bool:
        """Send TERM and then KILL to the selected processes, and say whether everything is gone."""
        self._signal("TERM", select)
        deadline = time.monotonic() + grace
        while select(self.processes()) and time.monotonic() < deadline:
            time.sleep(0.02)
        for attempt in range(1, 6):
            if not (survivors := self._signal("KILL", select)):
                return True
            if attempt > 1:
                self._kill_as_their_users(survivors)
            time.sleep(0.05 * attempt)
        return False

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Stop the user's processes for a moment. The engine's own pause deadlocks if an exec is just starting."""
        # An interactive shell that sees its job stop puts it in the background, so it stops first and goes on last.
        on_terminals = self._on_terminals_oldest_first()
        self.shell.call("eval", f"stop_in_order {' '.join(on_terminals)}; signal STOP {_ALL_PROCESSES}")
        try:
            yield
        finally:
            self.shell.call("signal", "CONT", *reversed(on_terminals), _ALL_PROCESSES)

    def kill_all_user_processes(self) -> None:
        """Kill all of the user's processes, except this shell and init's session, which keeps the container alive."""
        with self.frozen():
            own = self.shell.call("eval", "echo $$").strip().decode(errors="replace")
            pids = {str(process.pid) for process in self.processes() if process.session != 1}
            self.shell.call("signal", "KILL", *pids - {own, "1"})

    def deleted_but_open_bytes(self) -> int:
        """Return the disk space of the files that are deleted but still open."""
        with closing(Shell(self._container, self._user, "process-control")) as shell:
            files = {tuple(line.split()) for line in shell.call("deleted_files").splitlines()}
        return 512 * sum(int(file[-1]) for file in files if file and file[-1].isdigit())

    def _on_terminals_oldest_first(self) -> list[str]:
        table = self.processes() if self.terminal_sessions else []
        found = sorted((process.started, process.pid) for process in table if process.session in self.terminal_sessions)
        return [str(pid) for _, pid in found]

    def _signal(self, name: str, select: Select) -> list[str]:
        """Signal the selected processes, and return their pids."""
        # Freezing everyone first leaves no gap between listing and signalling for a process to fork through.
        with self.frozen():
            pids = [str(process.pid) for process in select(self.processes())]
            self.shell.call("signal", name, *pids)
        return pids

    def _kill_as_their_users(self, pids: list[str]) -> None:
        """A root action can switch users, and without CAP_KILL only a process's own user can signal it."""
        for uid in sorted(set(self.shell.call("owners", *pids).split()))[:8]:
            with closing(Shell(self._container, uid.decode(errors="replace"), "process-control")) as shell:
                shell.call("signal", "KILL", *pids)
