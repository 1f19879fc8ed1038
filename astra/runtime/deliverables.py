"""The files that an unattended run is asked to leave, however it ends."""

import json
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from astra.errors import AstraError, Stop, UsageError
from astra.events import RunFinished
from astra.info import Info
from astra.runtime.launch import Launch
from astra.storage.sessions import trajectory
from astra.storage.sessions.session import Header, Session
from astra.workbench.history.ignored import patch_of
from astra.workbench.history.outputs import OutputFile
from astra.workbench.history.timeline import Timeline

_UNNOTICEABLE = 0.005
"""A trajectory that is written within this many seconds is written again after every step."""

Report = Callable[[RunFinished], str]


class Deliverables:
    def __init__(
        self, output: Path | None = None, patch: Path | None = None, reports: Mapping[Path, Report] | None = None
    ) -> None:
        self._output, self._patch, self._reports = output, patch, reports or {}
        self._paths = [path for path in (output, patch, *self._reports) if path]
        self._files: dict[Path, OutputFile] = {}
        self._launch: Launch | None = None
        self._session: Session | None = None
        self._refresh_at = 0.0
        self._is_final = False

    def prepare(self, launch: Launch) -> list[str]:
        """Check that each file can be written, and return the paths of those that lie in the workspace."""
        self._launch, self._session = launch, launch.session
        for path in self._paths:
            self._files[path] = OutputFile(path, launch.workspace)
        places = [file.path for file in map(self._files.__getitem__, self._paths) if not file.is_stream]
        if twice := next((place for place in places if places.count(place) > 1), None):
            raise UsageError(f"{twice} is named for two outputs. Give each a file of its own.")
        return [path for file in self._files.values() for path in file.paths_inside]

    def follow(self, session: Session) -> None:
        """Take the trajectory and the patch from this session, in place of the one that was launched."""
        self._session = session

    def refresh(self) -> None:
        """Bring the trajectory up to date after a step."""
        began, file = time.monotonic(), self._output and self._files[self._output]
        if self._session and file and not file.is_stream and began >= self._refresh_at:
            with suppress(UsageError):  # The last write reports it.
                file.write([trajectory.dump(self._session)])
            # Writing the whole of a long session after every step would make each step slower than the last.
            took = time.monotonic() - began
            self._refresh_at = began + 100 * took if took > _UNNOTICEABLE else 0

    def write(self, end: RunFinished, *, final: bool = True) -> None:
        """Write each file, even if another fails. A pipe can be written only once, so it waits for the final call."""
        self._is_final = final
        with ExitStack() as writes:
            for path, file in self._files.items():
                if final or not file.is_stream:
                    writes.callback(file.write, self._content(path, end))

    def write_failure(self, error: BaseException, workspace: Path | None, *, final: bool = True) -> RunFinished:
        """Write the files for a run that `error` ended. A failure to write is ignored, as it would hide `error`."""
        status, code, reason = ending(error)
        session = self._session if self._session and self._session.messages else None
        info = (session.info if session else Info()).model_copy(update={"exit_status": status})
        end = RunFinished(session.id if session else "", code, reason, info)
        for path in self._paths:
            with suppress(AstraError, OSError):
                place = self._launch.workspace if self._launch else (workspace or Path()).expanduser().resolve()
                self._files[path] = self._files.get(path) or OutputFile(path, place)
        if not self._is_final:
            with suppress(AstraError):
                self.write(end, final=final)
        return end

    def _content(self, path: Path, end: RunFinished) -> Iterable[bytes]:
        launch, session = self._launch, self._session
        if path in self._reports:
            yield self._reports[path](end).encode()
        elif path == self._output:
            yield trajectory.dump(session) if session and session.messages else _trajectory_without_session(end)
        elif launch and session:
            yield from patch_of(Timeline(session, launch.home.trees))


def ending(error: BaseException) -> tuple[str, int, str]:
    """Return the status, the exit code and the reason of a run that `error` ended."""
    if isinstance(error, AstraError):
        return error.status if isinstance(error, Stop) else "UsageError", error.exit_code, str(error)
    return "Crashed", 3, f"{type(error).__name__}: {error}"


def _trajectory_without_session(end: RunFinished) -> bytes:
    header = Header(id="", info=end.info).model_dump(exclude={"options", "state"})
    last = {"role": "exit", "content": end.reason, "extra": {"exit_status": end.info.exit_status, "submission": ""}}
    return json.dumps({"trajectory_format": "astra-1", **header, "messages": [last]}).encode() + b"\n"
