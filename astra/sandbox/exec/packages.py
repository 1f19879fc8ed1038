"""Installing system packages, which is the one thing that the agent can have done as root."""

import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress

from astra.base.threads import background, wait_until_done
from astra.cancel import Cancel
from astra.messages import Result
from astra.sandbox.exec.output import Output, Show
from astra.sandbox.exec.scripts import script
from astra.sandbox.exec.shell import ShellCallError
from astra.sandbox.sandbox import Sandbox

# This excludes options, paths, package files, patterns, and the trailing minus that makes apt remove a package.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_+.-]{0,99}(?<![-.])(?<!\.deb)(?<!\.rpm)(?<!\.apk)(?<!\.zst)")


def requested(command: str) -> list[str] | None:
    """Return the unchecked words after `astra-install`, or None if the action does not start with that."""
    words = command.split()
    return words[1:] if words[:1] == ["astra-install"] else None


def objection(names: Sequence[str]) -> str:
    """Return why these package names are refused, or nothing if they are acceptable."""
    if bad := [name for name in names if not _NAME.fullmatch(name)]:
        return f"{bad[0]!r} is not a package name. The action must be `astra-install NAME...` and nothing else."
    return "" if 0 < len(names) <= 100 else "Name from 1 to 100 packages: `astra-install NAME...`."


def install(
    sandbox: Sandbox,
    names: Sequence[str],
    network: Mapping[str, str],
    timeout: float | None,
    cancel: Cancel,
    show: Show,
) -> Result:
    """Install packages as root. Root gets only the `network` variables, as `--env` could name the agent's files."""
    output = Output(sandbox.spec.max_output, show, sandbox.spec.redactor, sandbox.running.save_output)
    exports = shlex.join(["export", *(f"{name}={value}" for name, value in network.items())])
    text = f"({exports}; set -- {shlex.join(names)}\n{script('install')}) 2>&1"
    work = background(sandbox.running.root_shell.stream, "eval", text, sink=output.feed, timeout=None)
    if wait_until_done(work, cancel, timeout):
        with suppress(ShellCallError):
            work.result()
            return Result(output.finish(), 0)
        return Result(output.finish(), 1)
    # Only a restart can end root's processes. It also closes the shell, which ends the thread that waits for it.
    note = sandbox.restart("the install was interrupted" if cancel.reason else "the install timed out")
    return Result(output.finish(), -1, note)
