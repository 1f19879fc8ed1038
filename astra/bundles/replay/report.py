"""The results of a replay, as text and as JSON."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from astra.base.text import counted

Verdict = Literal["same", "different", "restored", "skipped"]
_SHOWN_PACKAGES = 8
_WIDTH = 80


@dataclass(frozen=True)
class StepOutcome:
    step: int
    kind: Literal["setup", "action", "check"]
    command: str
    verdict: Verdict
    details: list[str] = field(default_factory=list)
    """The lines that say how the step differs, or why it did not run."""

    def lines(self) -> Iterator[str]:
        first, *more = self.command.strip().split("\n")
        command = first if len(first) <= _WIDTH and not more else f"{first[:_WIDTH]} …"
        if self.kind == "check" and len(first) > _WIDTH:
            command = f"… {first[-_WIDTH // 2 :].partition(' ')[2]}"  # The check itself comes last.
        yield f"{self.step if self.kind == 'action' else self.kind:>5}  {self.verdict:<9}  {command}"
        yield from (f"       │ {line}" for line in "\n".join(self.details).split("\n") if self.details)


@dataclass
class ReplayReport:
    steps: list[StepOutcome] = field(default_factory=list)
    environment: list[str] = field(default_factory=list)
    """The ways in which the environment differs from the recorded one, apart from its packages."""
    packages: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)
    """The recorded and the replayed version of each package that differs."""
    session: str | None = None
    """The id of the replay's session, if it was kept."""

    @property
    def same(self) -> bool:
        return all(outcome.verdict != "different" for outcome in self.steps)

    def to_json(self) -> dict[str, Any]:
        packages = {name: {"recorded": was, "replayed": now} for name, (was, now) in self.packages.items()}
        return {"same": self.same} | asdict(self) | {"packages": packages}

    def summary(self) -> Iterator[str]:
        notes = [
            f"{name}: {was or 'absent'} then, {now or 'absent'} now."
            for name, (was, now) in list(self.packages.items())[:_SHOWN_PACKAGES]
        ]
        if (more := len(self.packages) - _SHOWN_PACKAGES) > 0:
            notes.append(f"And {counted(more, 'more package')}, which --json lists.")
        yield ""
        yield "The environment differs:" if self.environment or notes else "The environment is as recorded."
        yield from (f"  {' '.join(note.split())}" for note in (*self.environment, *notes))
        counts = Counter(outcome.verdict for outcome in self.steps)
        tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items()) or "no steps"
        yield f"{'The run was reproduced' if self.same else 'The replay differs'}: {tally}."
        if self.session:
            yield f"It is kept as session {self.session}. Look around with `astra shell {self.session}`."
