"""What a run does about skills before its sandbox starts. A run that has none imports nothing more."""

from pathlib import Path

from astra.errors import UsageError
from astra.project.skill_places import has_places, has_places_outside, invoked_name
from astra.settings import Settings
from astra.storage.sessions.session import Session


def choose_own_skills(session: Session, settings: Settings) -> None:
    """Note which skills from outside the workspace the sandbox gets. A batch task must not depend on any."""
    session.state.skills, folder = [], session.folder
    if not session.state.scratch and has_places_outside(folder):
        from astra.project.skills.library import find_skills

        library = find_skills(None, above=folder, own=settings.own_skills)
        session.state.skills = [name for name, skill in library.skills.items() if skill.is_copied]


def check_invocation(task: str, workspace: Path, settings: Settings) -> None:
    """Refuse a `/NAME` that is mistyped or whose file is broken. Any other, as in `/tmp is full`, is plain text."""
    if not ((name := invoked_name(task)) and has_places(workspace)):
        return
    import difflib

    from astra.project.skills.library import find_skills

    library = find_skills(workspace, above=workspace, own=settings.own_skills)
    if name in library.commands:
        return
    if problem := library.problem_with(name):
        raise UsageError(problem)
    if near := difflib.get_close_matches(name, library.commands, n=1, cutoff=0.75):
        raise UsageError(f"There is no skill or command /{name}. Did you mean /{near[0]}?")
