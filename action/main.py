"""Runs astra once on a GitHub runner.

Inputs come as variables and are passed on as arguments, never through a shell.
"""

import json
import os
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # Python runs isolated, so that the checkout cannot supply a module.

from action import cache
from astra.base.signals import interruptible
from astra.base.threads import background, wait_for
from astra.cli.app import run
from astra.cli.common import say
from astra.cli.unattended import deliverables
from astra.errors import Status, Stop
from astra.frontends.console.ci_commands import escape_ci_commands_in_output
from astra.sandbox.engine.client import Engine
from astra.workbench.home import Home

_FLAGS = {
    "MODEL": "model",
    "BASE_URL": "base-url",
    "SETUP": "setup",
    "CHECK": "verify",
    "ACCEPT": "accept",
    "MAX_COST": "max-cost",
    "IMAGE": "image",
    "WORKING_DIRECTORY": "cwd",
}
_FILES = {"output": "trajectory.json", "patch": "changes.patch", "summary": "summary.md", "junit": "junit.xml"}


def main() -> int:
    escape_ci_commands_in_output()
    folder = Path(tempfile.mkdtemp(prefix="astra-", dir=os.environ["RUNNER_TEMP"]))
    files = {flag: folder / name for flag, name in _FILES.items()}
    cache_file = folder.with_name("astra-cache.zip") if _input("CACHE").lower() == "true" else None
    # Set these first, so that a later step finds the files even if this one is killed while shutting down.
    _set_outputs({"patch": files["patch"], "trajectory": files["output"], "junit": files["junit"], "results": folder})
    restored = ""
    try:
        if cache_file and cache_file.exists():
            with interruptible() as cancel:
                restored = wait_for(background(_try_to, "restore", partial(_restore, cache_file)), cancel)
            cancel.check()
        code = run(_arguments(files))
    except Stop as stop:
        code = deliverables(**files).write_failure(stop, None).exit_code
    finally:
        session = _publish(files)
    if cache_file and session and code not in (Status.INTERRUPTED.exit_code, Status.TERMINATED.exit_code):
        _set_outputs({"cache-key": _try_to("save", partial(_save, cache_file, session, restored))})
    return code


def _input(name: str) -> str:
    return os.environ.get(f"INPUT_{name}", "").strip()


def _arguments(files: dict[str, Path]) -> list[str]:
    """Build astra's command line.

    Each value is joined to its flag with `=`, so that it cannot be read as another flag.
    """
    values = {"task": _input("TASK")} | {flag: _input(name) for name, flag in _FLAGS.items() if _input(name)} | files
    hosts = (f"--allow-host={host}" for host in _input("ALLOW_HOSTS").replace(",", " ").split())
    return ["sandbox", *(f"--{flag}={value}" for flag, value in values.items()), *hosts]


def _publish(files: dict[str, Path]) -> str:
    """Write the job summary and the outputs, and return the session's id. No output holds untrusted text."""
    trajectory = json.loads(files["output"].read_bytes())
    with open(os.environ["GITHUB_STEP_SUMMARY"], "ab") as summary:
        summary.write(files["summary"].read_bytes())
    status = re.sub(r"\W", "", trajectory["info"]["exit_status"])
    _set_outputs({"status": status, "changed": json.dumps(files["patch"].stat().st_size > 0)})
    return str(trajectory["id"])


def _set_outputs(values: dict[str, object]) -> None:
    with open(os.environ["GITHUB_OUTPUT"], "a") as outputs:
        outputs.writelines(f"{name}={value}\n" for name, value in values.items())


def _restore(cache_file: Path, home: Home, engine: Engine) -> str:
    return cache.restore(cache_file, home, engine, _input("IMAGE") or None)


def _save(cache_file: Path, session: str, restored: str, home: Home, engine: Engine) -> str:
    """Write the cache file and return its key, or an empty string if there is nothing new to cache."""
    index = cache.index_of(home, engine, session)
    if not index or cache.key_of(index) == restored:
        return ""
    cache.save(cache_file, home, engine, index)
    return cache.key_of(index)


def _try_to(verb: str, work: Callable[[Home, Engine], str]) -> str:
    try:
        with Home() as home, closing(Engine()) as engine:
            return work(home, engine)
    except Exception as error:  # The cache only saves time, so no failure of it may fail the run.
        say(f"astra: Could not {verb} the cache, and goes on without it: {error}")
        return ""


if __name__ == "__main__":
    sys.exit(main())
