"""astra's home folder, and the config file in it."""

import json
import os
from pathlib import Path
from typing import Any

from astra.base.files import write_atomically
from astra.errors import UsageError


def home() -> Path:
    return Path(os.environ.get("ASTRA_HOME") or "~/.astra").expanduser().resolve()


def config_path() -> Path:
    return home() / "config.json"


def read_config() -> dict[str, Any]:
    path = config_path()
    try:
        config = json.loads(path.read_bytes().strip() or b"{}")
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read {path}: {error}. Correct or remove the file.") from error
    if not isinstance(config, dict):
        raise UsageError(f'{path} must hold a JSON object, such as {{"model": "NAME"}}.')
    return config


def update_config(**changes: Any) -> None:
    """Set top-level keys, or drop those given as None. Other keys stay: the Node.js astra shares this file."""
    config = {key: value for key, value in (read_config() | changes).items() if changes.get(key, True) is not None}
    home().mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(config_path(), json.dumps(config, indent=2).encode() + b"\n")
