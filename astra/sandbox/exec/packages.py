"""System packages: the one thing that the agent can have done as root."""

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

# Not an option, a path, a package file, a pattern, or the trailing minus that makes apt remove a package.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_+.-]{0,99}(?<![-.])(?<!\.deb)(?<!\.rpm)(?<!\.apk)(?<!\.zst)")


def requested(command: str) -> list[str] | None:
    """The words after `astra-install`, if that is how the action starts. They are not checked yet."""
    words = command.split()
    return words[1:] if words[:1] == ["astra-install"] else None


def objection(names: Sequence[str]) -> str:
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
    """`network` is the only environment that root gets: `--env` could name files that the agent writes."""
    output = Output(sandbox.spec.max_output, show, sandbox.spec.redactor)
    exports = shlex.join(["export", *(f"{name}={value}" for name, value in network.items())])
    text = f"({exports}; set -- {shlex.join(names)}\n{script('install')}) 2>&1"
    sandbox.touched_by_root()
    work = background(sandbox.running.root_shell.stream, "eval", text, sink=output.feed, timeout=None)
    if wait_until_done(work, cancel, timeout):
        with suppress(ShellCallError):
            work.result()
            return Result(output.finish(), 0)
        return Result(output.finish(), 1)
    note = sandbox.restart("the install was interrupted" if cancel.reason else "the install timed out")
    return Result(output.finish(), -1, note)
