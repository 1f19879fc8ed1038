"""A batch's results folder. A task's line in results.jsonl is written last, so a task with a line has all its files."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from astra.base.files import locked, write_atomically
from astra.errors import StorageError, UsageError
from astra.frontends.batch.tasks import BatchTask
from astra.info import Tokens, Verification


class ResultLine(BaseModel):
    """A line of results.jsonl."""

    id: str
    status: str
    exit_code: int
    finished: bool
    """False if the task was stopped by something other than its own limits. A rerun then tries it again."""
    reason: str = ""
    submission: str | None = None
    verification: Verification | None = None
    warnings: list[str] = []
    model: str
    steps: int = 0
    seconds: float = 0
    tokens: Tokens = Tokens()
    cost: float | None = None
    changed: bool = False
    patch: str = ""
    trajectory: str = ""
    digest: str


@dataclass(frozen=True)
class TaskOutcome:
    """Everything that a task produces. It is plain data, because the worker may be on another machine."""

    result: ResultLine
    patch: bytes = b""
    trajectory: bytes = b""


class Results:
    def __init__(self, folder: Path, tasks: Sequence[BatchTask], model: str) -> None:
        self.folder = folder
        self._file, self._predictions = folder / "results.jsonl", folder / "predictions.jsonl"
        self._tasks = {task.id: task for task in tasks}
        earlier = {result.id: result for result in self._read()}
        self.by_id = {name: result for name, result in earlier.items() if self._is_still_valid(result)}
        if others := {result.model for result in self.by_id.values()} - {model}:
            raise UsageError(f"{folder} holds results of {min(others)}, not of {model}. Choose another folder with -o.")
        self.pending = [task for task in tasks if task.id not in self.by_id]
        _replace(self._file, (result.model_dump() for result in self.by_id.values()))
        if any(task.repository for task in tasks):
            self._rewrite_predictions()

    def add(self, outcome: TaskOutcome) -> ResultLine:
        result, name = outcome.result, file_name(outcome.result.id)
        result.changed, result.patch = bool(outcome.patch), f"patches/{name}.patch"
        result.trajectory = f"trajectories/{name}.json" if outcome.trajectory else ""
        with self._explaining_os_errors():
            _write_and_sync(self.folder / result.patch, outcome.patch, "wb")
            if outcome.trajectory:
                _write_and_sync(self.folder / result.trajectory, outcome.trajectory, "wb")
            if self._tasks[result.id].repository:
                _write_and_sync(self._predictions, _json_line(_prediction(result, outcome.patch)), "ab")
            _write_and_sync(self._file, _json_line(result.model_dump()), "ab")
        self.by_id[result.id] = result
        return result

    def _is_still_valid(self, result: ResultLine) -> bool:
        """Say whether to keep an earlier run's result. One whose task is no longer in the tasks file is always kept."""
        task = self._tasks.get(result.id)
        return not task or (result.finished and result.digest == task.digest and self._patch_file(result).is_file())

    def _read(self) -> Iterator[ResultLine]:
        with self._explaining_os_errors(), suppress(FileNotFoundError), self._file.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    yield from [ResultLine.model_validate(json.loads(line))] if line.strip() else []
                except ValueError:
                    if line.endswith(b"\n"):  # A last line with no newline was cut short by a crash, and is ignored.
                        raise UsageError(
                            f"Line {number} of {self._file} is not a result of astra's. Remove it, or use another -o."
                        ) from None

    def _rewrite_predictions(self) -> None:
        image_results = (
            result for name, result in self.by_id.items() if name not in self._tasks or self._tasks[name].repository
        )
        with self._explaining_os_errors():
            patches = ((result, self._patch_file(result)) for result in image_results)
            _replace(self._predictions, (_prediction(r, path.read_bytes()) for r, path in patches if path.is_file()))

    def _patch_file(self, result: ResultLine) -> Path:
        return self.folder / "patches" / f"{file_name(result.id)}.patch"

    @contextmanager
    def _explaining_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"Cannot keep results in {self.folder}: {error}. Check its disk and access.") from error


@contextmanager
def results_in(folder: Path, tasks: Sequence[BatchTask], model: str) -> Iterator[Results]:
    """Open the results folder, and lock it against other batches."""
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder / ".lock", wait=False))
        except BlockingIOError:
            raise UsageError(f"Another batch is writing to {folder}. Wait for it, or use another -o.") from None
        except OSError as error:
            raise UsageError(f"Cannot write to {folder}: {error.strerror}. Choose another folder with -o.") from error
        yield Results(folder, tasks, model)


def file_name(task: str) -> str:
    """Turn a task's id into a safe file name. An unsafe id gets `~` and a digest, so that it cannot match another's."""
    if re.fullmatch(r"\w[\w.-]{0,150}", task, re.ASCII):
        return task
    return f"{re.sub(r'[^A-Za-z0-9]+', '_', task)[:60]}~{hashlib.sha256(task.encode()).hexdigest()[:16]}"


def _prediction(result: ResultLine, patch: bytes) -> dict[str, str]:
    return {"instance_id": result.id, "model_name_or_path": result.model, "model_patch": patch.decode(errors="replace")}


def _json_line(row: object) -> bytes:
    return json.dumps(row).encode() + b"\n"


def _replace(path: Path, rows: Iterable[object]) -> None:
    write_atomically(path, b"".join(map(_json_line, rows)), 0o644)


def _write_and_sync(path: Path, data: bytes, mode: str) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open(mode) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
