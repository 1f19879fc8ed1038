"""The command line: it parses and delegates. Its modules import the rest of astra only when a command runs."""

import gc
import io
import os
import sys

from astra import __version__


def main() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # The caller closed this stream, so discard its output.
            setattr(sys, name, open(os.devnull, "w", errors="backslashreplace"))  # noqa: SIM115
    if [word for word in sys.argv[1:] if word != "--debug"] == ["--version"]:
        sys.stdout.write(f"astra {__version__}\n")
        return
    if isinstance(sys.stdout, io.TextIOWrapper):  # Escape what the terminal cannot encode, instead of failing.
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(400_000, 10)  # Collect rarely: imports and large file listings make many objects and no garbage.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Looking for them reads every installed package's metadata.
    # httpx imports its own command line if it can, which takes as long as the rest of it. This makes that import fail.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    if sys.argv[1:2] == ["--complete"]:
        from astra.cli.candidates import completions

        sys.stdout.write(completions(sys.argv[2:]))
        return
    from astra.cli.app import run

    # Switch threads sooner than the default 5 ms, so that a slow import does not delay a reply from Docker or the
    # model.
    sys.setswitchinterval(0.001)
    try:
        code = run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        code = 141
    sys.stderr.flush()
    os._exit(code)  # Everything is saved and closed, so skip the interpreter's slow shutdown.
