"""The tasks file: a JSON object on each line, which is one of astra's own tasks or a SWE-bench instance."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from astra.base import config
from astra.base.text import counted
from astra.errors import UsageError
from astra.workbench.guard.location import check_workspace

_MAX_LINE = 16 << 20
_MAX_FAULTS = 20

_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]


class BatchTask(BaseModel):
    """One line of the tasks file.

    It cannot set the sandbox's limits, network or variables, as the file may be untrusted.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    id: _Name
    task: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1 << 20)]
    workspace: _Name | None = None
    """A folder on the host, of which the task gets a copy."""
    repository: _Name | None = None
    """The path of a git repository in the image, to use instead of a workspace."""
    image: _Name | None = None
    verify: _Name | None = None

    @property
    def digest(self) -> str:
        """A hash of the task, which shows whether it was edited after a result was recorded."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]


def read_tasks(path: Path, workspace: Path | None = None, image: str | None = None) -> list[BatchTask]:
    """Read every task, or raise an error that lists the bad lines. `workspace` and `image` are the defaults."""
    tasks: list[BatchTask] = []
    faults: list[str] = []
    first_lines: dict[str, int] = {}
    for position, (number, line) in enumerate(_lines(path), 1):
        try:
            task = _resolve_workspace(_parse(line, f"task-{position}", image), path.parent, workspace)
            # Ids become file names, and some file systems ignore letter case.
            if (first := first_lines.setdefault(task.id.casefold(), number)) != number:
                raise UsageError(f"The id {task.id!r} is taken by line {first}.")
            tasks.append(task)
        except UsageError as fault:
            faults.append(f"line {number}: {fault}")
    if faults:
        heading = f"Nothing was started, as {path} has {counted(len(faults), 'bad line')}:"
        raise UsageError("\n  ".join([heading, *faults[:_MAX_FAULTS]]))
    if not tasks:
        raise UsageError(f'{path} has no tasks. Write one on each line, such as {{"task": "Fix the tests."}}')
    return tasks


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE), ""), 1):
                if len(line) == _MAX_LINE:
                    raise UsageError(f"Line {number} of {path} is longer than 16 MB. Put one task on each line.")
                if line.strip():
                    yield number, line
    except OSError as error:
        raise UsageError(f"Cannot read the tasks from {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def _parse(line: str, default_id: str, image: str | None) -> BatchTask:
    if line.lstrip().startswith("["):
        raise UsageError("It starts a JSON array. Write one object on each line, as `jq -c '.[]'` does.")
    try:
        found = json.loads(line)
    except json.JSONDecodeError as error:
        raise UsageError(f"It is not JSON ({error.msg}, column {error.pos + 1}). Keep a task to one line.") from None
    except (ValueError, RecursionError):
        raise UsageError("It is nested too deeply, or a number in it is too long.") from None
    if not isinstance(found, dict):
        raise UsageError('It should be one object, such as {"task": "Fix the tests."}')
    fields = {name.strip().lower(): value for name, value in found.items() if value not in (None, "")}
    is_instance = "instance_id" in fields or "problem_statement" in fields
    try:
        return BatchTask(**_swe_bench_fields(fields, image) if is_instance else {"id": default_id, **fields})
    except ValidationError as error:
        fault = next((each for each in error.errors() if each["type"] == "extra_forbidden"), error.errors()[0])
        name = str(fault["loc"][0]) if fault["loc"] else "A key"
        if fault["type"] == "extra_forbidden":
            raise UsageError(f"There is no key {name!r}. The keys are {', '.join(BatchTask.model_fields)}.") from None
        name = {"id": "instance_id", "task": "problem_statement"}.get(name, name) if is_instance else name
        problem = "is missing or empty" if fault["type"] == "missing" else f"is not valid: {fault['msg'].lower()}"
        raise UsageError(f'"{name}" {problem}.') from None


def _swe_bench_fields(fields: dict[str, Any], image: str | None) -> dict[str, Any]:
    """Take a task's fields from a SWE-bench instance. Its other keys hold the answer and its tests, and are dropped."""
    name = str(fields.get("instance_id")).strip().lower().replace("__", "_1776_")
    own_image = next((fields[key] for key in ("image", "image_name", "docker_image") if key in fields), None)
    task = {
        "id": fields.get("instance_id"),
        "task": fields.get("problem_statement"),
        "repository": fields.get("repository", "/testbed"),
        "image": own_image or image or f"swebench/sweb.eval.x86_64.{name}:latest",
        "verify": fields.get("verify"),
    }
    return {key: value for key, value in task.items() if value is not None}


def _resolve_workspace(task: BatchTask, tasks_folder: Path, default: Path | None) -> BatchTask:
    if not task.repository:
        try:
            folder = tasks_folder / Path(task.workspace).expanduser() if task.workspace else default or Path()
            if task.workspace and not folder.is_dir():
                raise UsageError(f"The workspace {folder} is not a folder. Its path counts from the tasks file.")
        except (OSError, RuntimeError) as error:
            raise UsageError(f"The workspace cannot be used: {error}") from None
        folder = check_workspace(folder, config.home())
        if task.workspace and not any(_is_within(folder, root) for root in (tasks_folder, default) if root):
            raise UsageError(
                f"The workspace {folder} is hidden, or lies outside the tasks file's folder. Allow it with -C."
            )
        return task.model_copy(update={"workspace": str(folder)})
    if task.workspace:
        raise UsageError('Give a "workspace" on this machine or a "repository" in the image, not both.')
    if not task.repository.startswith("/"):
        raise UsageError('"repository" should be a full path in the image, such as /testbed.')
    return task


def _is_within(folder: Path, root: Path) -> bool:
    """Say whether `folder` is under `root` and not hidden.

    Otherwise a tasks file in the home folder could name `.ssh`.
    """
    root = root.expanduser().resolve()
    return folder.is_relative_to(root) and not any(part.startswith(".") for part in folder.relative_to(root).parts)
