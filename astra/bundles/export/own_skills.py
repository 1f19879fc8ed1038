"""Keeping the user's own skills out of an export. They are private, and no part of the project."""

import re
from collections.abc import Sequence

from astra.base.mounts import EXTRA_MOUNTS
from astra.base.text import listed
from astra.bundles.export.steps import ExportedStep
from astra.events import Emit, Notice

_NAMES_THE_SKILLS = re.compile(rf"(?<![\w~}}]){re.escape(EXTRA_MOUNTS)}(?![\w-]|/git\b)|\.astra/skills")
_WITHHELD = "[Left out, as it may show one of the user's own skills.]\n"


def withhold_own_skills(steps: Sequence[ExportedStep], emit: Emit) -> None:
    """Drop the output of each action that names their folder. The files themselves are in no checkpoint."""
    numbers = []
    for step in (exported.step for exported in steps):
        for action, _ in step.actions:
            if _NAMES_THE_SKILLS.search(action.command):
                action.output = _WITHHELD
                numbers.append(str(step.number))
    if numbers:
        cause = f"Step {listed(list(dict.fromkeys(numbers)))} used your own skills, which are not exported."
        emit(Notice(f"{cause} Its output is left out, and a replay will differ there.", "warning"))
