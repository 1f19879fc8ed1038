"""Where agents keep skills and custom commands. A run imports `skills` only if one of these folders exists."""

import os
import re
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
    return any(os.path.lexists(workspace / place) for place in IN_REPOSITORY) or has_places_in_home()


def has_places_in_home() -> bool:
    return any(os.path.lexists(Path.home() / place) for place in IN_HOME)


def invoked_name(request: str) -> str | None:
    """Return the name in a request that starts with `/NAME`. A path, such as /usr/bin, has none."""
    found = re.match(rf"/({NAME})(?:\s|$)", request)
    return found[1].lower() if found else None
