"""The stored records of evaluations. They hold names and numbers, and no task, code, patch or conversation."""

import json
import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel, Field

from astra import __version__
from astra.base import config
from astra.base.files import write_atomically
from astra.errors import UsageError
from astra.info import Cost

Kind = Literal["scripted", "jev", "live", "self"]
Outcome = Literal["passed", "failed", "error"]
"""An error is a trial that could not be judged. It counts neither for nor against."""


class CaseResult(BaseModel):
    case: str
    digest: str
    """A hash of the case's file, which tells its versions apart."""
    outcome: Outcome
    detail: str = ""
    exit_status: str | None = None
    steps: int = 0
    tokens: int = 0
    seconds: float = 0
    cost: Cost = Cost()


class EvalRun(BaseModel):
    format: Literal["astra-eval-1"] = "astra-eval-1"
    id: str = Field(default_factory=lambda: secrets.token_hex(4))
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    version: str = __version__
    kind: Kind
    model: str
    settings: dict[str, str | float | bool] = {}
    seconds: float = 0
    planned: int = 0
    """The number of trials. A run that was stopped has fewer results."""
    results: list[CaseResult] = []

    @property
    def scripted(self) -> bool:
        return self.kind in ("scripted", "jev")

    @property
    def unjudged(self) -> int:
        return self.planned - sum(result.outcome != "error" for result in self.results)


class Records:
    def __init__(self) -> None:
        self.folder = config.home() / "evals"

    def save(self, run: EvalRun) -> None:
        write_atomically(self.folder / f"{run.id}.json", run.model_dump_json().encode())

    def history(self) -> tuple[list[EvalRun], list[str]]:
        """Return the runs, newest first, and an error message for each file that could not be read."""
        runs, problems = [], []
        for path in self.folder.glob("*.json"):
            try:
                runs.append(_read(path))
            except UsageError as error:
                problems.append(str(error))
        return sorted(runs, key=lambda run: run.created, reverse=True), problems

    def load(self, name: str) -> EvalRun:
        """Load a run by its id, a unique prefix of that, or `last`."""
        if name == "last" and (runs := self.history()[0]):
            return runs[0]
        found = sorted(path for path in self.folder.glob("*.json") if name and path.stem.startswith(name))
        if not found:
            raise UsageError(f"There is no evaluation {name!r}. `astra eval history` shows those that exist.")
        if len(found) > 1:
            raise UsageError(f"{name!r} could be any of {', '.join(p.stem for p in found[:5])}. Give more of the id.")
        return _read(found[0])

    def set_baseline(self, run: EvalRun) -> None:
        """Make a run the baseline of its kind. It is stored as a copy, so it survives when the history is cleared."""
        if run.unjudged:
            raise UsageError(f"{run.id} cannot be a baseline: {run.unjudged} of its trials were not judged. Run again.")
        write_atomically(self._baseline(run.kind), run.model_dump_json().encode())

    def baseline(self, kind: Kind) -> EvalRun:
        if not self._baseline(kind).exists():
            raise UsageError(
                f"{kind.capitalize()} runs have no baseline. Choose one with `astra eval baseline set RUN`."
            )
        return _read(self._baseline(kind))

    def baselines(self) -> list[EvalRun]:
        return [self.baseline(kind) for kind in get_args(Kind) if self._baseline(kind).exists()]

    def _baseline(self, kind: Kind) -> Path:
        return self.folder / "baselines" / f"{kind}.json"


def _read(path: Path) -> EvalRun:
    try:
        return EvalRun.model_validate(json.loads(path.read_bytes()))
    except (OSError, ValueError, RecursionError):
        raise UsageError(f"{path} is damaged or from a newer astra. Upgrade astra, or remove the file.") from None
