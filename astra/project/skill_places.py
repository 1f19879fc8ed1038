"""Where agents keep skills and custom commands. A run imports `skills` only if one of these folders exists."""

import os
import re
from itertools import takewhile
from pathlib import Path

IN_REPOSITORY = (
    *(f".{agent}/skills" for agent in ("agents", "claude", "codex", "cursor", "gemini", "github", "opencode", "pi")),
    *(".claude/commands", ".cursor/commands", ".opencode/commands", ".pi/prompts"),
)
IN_HOME = (
    *(f".{agent}/skills" for agent in ("agents", "claude", "codex", "copilot", "cursor", "gemini")),
    *(".config/opencode/skills", ".pi/agent/skills"),
    *(".claude/commands", ".codex/prompts", ".cursor/commands", ".config/opencode/commands", ".pi/agent/prompts"),
)
NAME = r"\w[\w:-]{0,63}"


def has_places(workspace: Path) -> bool:
    return any(os.path.lexists(workspace / place) for place in IN_REPOSITORY) or has_places_outside(workspace)


def has_places_outside(workspace: Path | None) -> bool:
    return any(os.path.lexists(Path.home() / place) for place in IN_HOME) or bool(workspace and places_above(workspace))


def places_above(workspace: Path) -> list[Path]:
    """Return the places above the workspace in its repository, nearest first. The home's are the user's own."""
    home = Path.home().resolve()
    folders = [workspace, *takewhile(lambda folder: not home.is_relative_to(folder), workspace.parents)]
    top = next((at for at, folder in enumerate(folders) if os.path.lexists(folder / ".git")), 0)
    places = (folder / place for folder in folders[1 : top + 1] for place in IN_REPOSITORY)
    return [*filter(os.path.lexists, places)]


def invoked_name(request: str) -> str | None:
    """Return the name in a request that starts with `/NAME`. A path, such as /usr/bin, has none."""
    found = re.match(rf"/({NAME})(?:\s|$)", request)
    return found[1].lower() if found else None
