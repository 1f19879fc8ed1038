"""What the user has allowed for good in a workspace. It is kept in the config file, out of the agent's reach."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from astra.base.config import config_path, read_config, update_config
from astra.errors import UsageError
from astra.settings import Settings

_RULES = "allow_command"


def rules(workspace: Path) -> list[str]:
    """Return the prefixes of the commands that may run unasked."""
    found = _section(read_config(), workspace)[1].get(_RULES) or []
    found = [found] if isinstance(found, str) else found
    if not (isinstance(found, list) and all(isinstance(rule, str) for rule in found)):
        raise UsageError(f'"{_RULES}" in {config_path()} is not valid: it should be a list such as ["npm test"].')
    return [" ".join(rule.split()) for rule in found if rule.strip()]


def set_rules(workspace: Path, prefixes: Iterable[str]) -> None:
    _save(workspace, _RULES, prefixes)


def add_host(workspace: Path, rule: str) -> None:
    """A workspace's list of hosts replaces the general one, so it starts as a copy of that."""
    config = read_config()
    hosts = _section(config, workspace)[1].get("allow_host", config.get("allow_host"))
    _save(workspace, "allow_host", [*Settings(allow_host=hosts or []).allow_host, rule])


def _save(workspace: Path, key: str, values: Iterable[str]) -> None:
    config = read_config()
    name, section = _section(config, workspace)
    update_config(workspaces=_workspaces(config) | {name: section | {key: list(dict.fromkeys(values))}})


def _section(config: dict[str, Any], workspace: Path) -> tuple[str, dict[str, Any]]:
    """Return the name under which the config has a workspace, and its settings there."""
    workspaces = _workspaces(config)
    name = next((name for name in workspaces if Path(name).expanduser().resolve() == workspace), str(workspace))
    return name, workspaces[name] if isinstance(workspaces.get(name), dict) else {}


def _workspaces(config: dict[str, Any]) -> dict[str, Any]:
    return config["workspaces"] if isinstance(config.get("workspaces"), dict) else {}
