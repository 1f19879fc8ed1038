"""The skills and custom commands that a chat offers beside its own commands."""

from collections.abc import Container
from typing import NamedTuple

from astra.base.text import visible
from astra.frontends.chat.active_session import ActiveSession
from astra.frontends.chat.context import ChatContext
from astra.project.skill_places import has_places


class Offer(NamedTuple):
    usage: str
    summary: str


def invoke(name: str, chat: ChatContext, arguments: str = "") -> None:
    """The request stays as it was typed. The agent adds the skill's text to it."""
    chat.request(f"{name} {arguments}".strip())


def offers(active: ActiveSession, built_in: Container[str]) -> tuple[list[Offer], list[str]]:
    """Read them from their files, and return them with any warnings. None can take the name of a built-in command."""
    workspace = active.launch.workspace
    if not has_places(workspace):
        return [], []
    from astra.project.skills.library import find_skills

    secrets = active.run.workbench.hidden if active.run else ()
    library = find_skills(workspace, above=workspace, own=active.settings.own_skills, secrets=secrets)
    found = []
    for name, skill in sorted(library.commands.items()):
        if f"/{name}" in built_in:
            library.problems.append(f"/{name} is astra's own command. Rename {skill.file} to invoke that.")
        else:
            hint = skill.hint if skill.hint.startswith("[") else f"[{skill.hint or 'TEXT'}]"
            origin = "yours" if skill.is_own else "repository"
            found.append(Offer(visible(f"/{name} {hint}"), visible(f"({origin}) {skill.description[:100]}")))
    return found, library.warnings
