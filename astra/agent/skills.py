"""What the model is told of skills: a list of them, and the text of one that the user invokes."""

import posixpath
from collections.abc import Iterator

from astra.agent.prompts import prompt
from astra.agent.task_input import without_input
from astra.base.text import counted
from astra.events import Notice
from astra.project.map.briefing import escaped
from astra.project.skill_places import invoked_name
from astra.project.skills.arguments import fill
from astra.project.skills.library import Skill, find_skills
from astra.workbench.workbench import Workbench

_MAX_LIST = 24_000
_DESCRIPTION_LENGTHS = (1024, 400, 200, 80)
"""Descriptions are cut to the first of these lengths at which the list fits."""


class Skills:
    """The skills of a session, as their files are at the start of one request."""

    def __init__(self, workbench: Workbench) -> None:
        state, self._emit = workbench.session.state, workbench.emit
        above, has_own = (None, False) if state.scratch else (workbench.session.folder, workbench.settings.own_skills)
        self._library = find_skills(workbench.source, above=above, own=has_own, secrets=workbench.hidden)
        self._mounted = state.skills
        listed = [skill for skill in self._library.skills.values() if skill.is_for_model and self._has_files(skill)]
        self._lines, self._unlisted = _list_within_budget(sorted(listed, key=lambda skill: not skill.is_own))

    def listing(self) -> str:
        return prompt("skills", skills="\n".join(self._lines)) if self._lines else ""

    def invocation(self, request: str) -> str:
        """Return the text of the skill or command that the request invokes, if it does."""
        if not (skill := self._library.commands.get(invoked_name(request) or "")):
            return ""
        arguments = "".join(without_input(request).split(maxsplit=1)[1:])
        text = fill(skill.body, arguments).replace("</skill>", r"<\/skill>")
        folder = posixpath.dirname(skill.sandbox_path or "") if self._has_files(skill) else ""
        where = f" Its files are in {escaped(folder)}." if folder else ""
        return prompt("skill-invoked", name=skill.name, text=text, folder=where)

    def warn(self) -> None:
        for problem in self._library.warnings:
            self._emit(Notice(problem, "warning"))
        if self._unlisted:
            cause = f"There is no room to tell the model of {counted(self._unlisted, 'more skill')}."
            self._emit(Notice(f"{cause} You can still invoke each with /NAME.", "warning"))

    def _has_files(self, skill: Skill) -> bool:
        """A skill that the user has added outside the workspace since the sandbox started is not in it."""
        return not skill.is_copied or skill.name in self._mounted


def _list_within_budget(skills: list[Skill]) -> tuple[list[str], int]:
    """Return the list's lines, and the number of skills that did not fit."""
    for length in _DESCRIPTION_LENGTHS:
        if len(lines := [*_lines_that_fit(skills, length)]) == len(skills):
            break
    return lines, len(skills) - len(lines)


def _lines_that_fit(skills: list[Skill], length: int) -> Iterator[str]:
    room = _MAX_LIST
    for skill in skills:
        description = skill.description[:length].replace("</skills>", r"<\/skills>")
        line = f"- {skill.name} ({escaped(skill.sandbox_path or '')}): {description}"
        if (room := room - len(line) - 1) < 0:
            return
        yield line
