"""A plan, as the model must submit it."""

import re
from contextlib import suppress
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

Line = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]


class BadPlanError(ValueError):
    """The submitted plan is not valid. The message is worded for the model, which can then try again."""


class PlanStep(BaseModel):
    model_config = ConfigDict(defer_build=True)

    action: Line
    files: list[Line] = []


class Plan(BaseModel):
    model_config = ConfigDict(defer_build=True)

    goal: Line
    steps: Annotated[list[PlanStep], Field(min_length=1, max_length=50)]
    checks: list[Line] = []
    risks: list[Line] = []

    def __str__(self) -> str:
        lines = [f"Goal: {self.goal}", ""]
        for number, step in enumerate(self.steps, 1):
            lines.append(f"{number}. {step.action}" + (f" ({', '.join(step.files)})" if step.files else ""))
        for title, items in (("Checks", self.checks), ("Risks", self.risks)):
            lines += ["", f"{title}:", *(f"- {item}" for item in items)] if items else []
        return "\n".join(lines)


def is_meant_as_plan(text: str) -> bool:
    return bool(re.search(r'"(?:goal|steps)"\s*:', text))


def is_plan(text: str) -> bool:
    with suppress(BadPlanError):
        return bool(read_plan(text))
    return False


def read_plan(submission: str) -> Plan:
    """Read a plan's JSON, which a model may have put in a fence or between sentences."""
    found = re.search(r"^[ \t]*\{.*\}(?=[ \t\r]*$)", submission, re.DOTALL | re.MULTILINE)
    try:
        return Plan.model_validate_json(found[0] if found else submission)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc'])) or 'the plan'}: {fault['msg']}" for fault in error.errors()[:5])
        raise BadPlanError(f"The plan was not accepted. {'; '.join(faults)}. Submit it again as JSON.") from None
