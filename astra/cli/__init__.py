"""The command line: it parses and delegates. Its modules import the rest of astra only when a command runs."""

import gc
import io
import os
import sys

from astra import __version__


def main() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # The caller closed it, and so wants none of its output.
            setattr(sys, name, open(os.devnull, "w", errors="backslashreplace"))  # noqa: SIM115
    if [word for word in sys.argv[1:] if word != "--debug"] == ["--version"]:
        sys.stdout.write(f"astra {__version__}\n")
        return
    if isinstance(sys.stdout, io.TextIOWrapper):  # A result must not be lost to a terminal that cannot show all of it.
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(50_000, 50)  # Imports and the listings of large workspaces make many objects and no garbage.
    from astra.cli.app import run

    # A thread that has just heard from the engine or the model should not wait 5 ms for one that is importing.
    sys.setswitchinterval(0.001)
    try:
        code = run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        code = 141
    sys.stderr.flush()
    os._exit(code)  # All is saved and closed. Taking the interpreter apart would only keep the user waiting.
