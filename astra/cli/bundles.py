"""`astra record`, `export` and `replay`."""

import json
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from astra.base.callbacks import discard
from astra.base.signals import interruptible, run_until_cancelled
from astra.base.text import counted, listed, size, visible
from astra.cancel import Cancel
from astra.cli.common import AsJson, Id, ask, has_terminal, print_notice, say, show
from astra.cli.options import LOOP, SANDBOX, Flags, with_flags
from astra.errors import Status, Stop, UsageError

if TYPE_CHECKING:
    from astra.bundles.replay.report import StepOutcome
    from astra.events import Event

_RECORD = {name: LOOP[name] for name in ("long_timeout", "max_output")} | SANDBOX
_REPLAY = {name: LOOP[name] for name in ("timeout", "long_timeout")} | {
    name: flag
    for name, flag in SANDBOX.items()
    if name not in ("service", "expose", "copy", "mount", "publish", "own_skills")
}
_REPLAY["timeout"] = (
    *LOOP["timeout"][:3],
    "The most time for one action.  [default: as recorded, up to --long-timeout]",
)
_REPLAY["image"] = (*SANDBOX["image"][:3], "Use this image instead of the recorded one.")
_SHOWN_OUTPUT = 20_000_000
_SHOWN_PATHS = 40


@with_flags(_RECORD)
def record(
    flags: Flags,
    command: Annotated[list[str], typer.Argument(metavar="-- CMD", help="A program and its arguments, or one script.")],
    cwd: Annotated[Path | None, typer.Option("-C", "--cwd", metavar="FOLDER", help="The workspace.")] = None,
) -> None:
    """Run a command in the sandbox, with no model. Its session can be exported. Exits with 1 if it fails."""
    from astra.runtime.launch import launching
    from astra.runtime.manual import manual_session

    script = command[0] if len(command) == 1 else shlex.join(command)
    if not script.strip():
        raise UsageError("The command is empty. Give one, as in `astra record -- make test`.")
    flags |= {"devcontainer": False, "compose": False}  # A bundle holds no services and no build.
    with interruptible() as cancel, launching(flags, cwd, None, _print_output_and_notices) as launch:
        with manual_session(launch, " ".join(script[:400].split())[:80], cancel) as manual:
            result = manual.run(script, launch.settings.long_timeout, shown=_SHOWN_OUTPUT)
        ending = f"The command exited with status {result.returncode}." if result.returncode != -1 else ""
        gap = "\n" if result.output and not result.output.endswith("\n") else ""
        say(gap + " ".join(filter(None, (ending, result.exception))))
        say(f"Recorded as session {launch.session.id}. Share it with `astra export {launch.session.id} -o bug.astra`.")
    raise typer.Exit(cancel.reason.exit_code if cancel.reason else int(result.returncode != 0))


def export(
    session: Id,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The same as -o.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Where to write it.  [default: ID.astra, or ID.html]"),
    ] = None,
    with_image: Annotated[
        bool, typer.Option("--with-image", help="Add the image and all that was installed, to replay offline.")
    ] = False,
    html: Annotated[bool, typer.Option("--html", help="Write a page of the steps and diffs instead.")] = False,
    env: Annotated[
        list[str] | None, typer.Option(metavar="NAME[=VALUE]", help="Keep this value out as well. Repeatable.")
    ] = None,
) -> None:
    """Write a session as one file that someone else can replay."""
    from astra.bundles.export.exporter import Export
    from astra.workbench.home import Home

    if (file and output) or (html and with_image):
        raise UsageError("An export is one file: a bundle, or with --html a page. For both, export twice.")
    with Home() as home, interruptible() as cancel:
        exporting = Export(home, session, env or [], print_notice)
        path = file or output or Path(f"{exporting.timeline.session.id}.{'html' if html else 'astra'}")
        if html:
            exporting.page(path)
            return say(f"Wrote {path}.")
        written = exporting.bundle(path, with_image, cancel)
    say(f"Wrote {path} ({counted(written.steps, 'step')}, {size(written.size)}).")
    if untracked := written.untracked:
        say(f"It takes {counted(len(untracked), 'untracked file')}:")
        say("\n".join(f"  {path}" for path in untracked[:_SHOWN_PATHS]))
        if len(untracked) > _SHOWN_PATHS:
            say(f"  and {len(untracked) - _SHOWN_PATHS:,} more, which its manifest.json lists")
    if written.left_out:
        say(f"It leaves out {listed(written.left_out)}.")
    return say(f"Run it again with `astra replay {shlex.quote(str(path))}`.")


@with_flags(_REPLAY)
def replay(
    flags: Flags,
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="A file that `astra export` wrote.")],
    keep: Annotated[bool, typer.Option("--keep", help="Leave a session to open.")] = False,
    pull: Annotated[bool, typer.Option("--pull", help="Let it pull the image, or build astra's own.")] = False,
    allow_setup: Annotated[
        bool, typer.Option("--allow-setup", help="Let it run the recorded setup, with public network.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run a bundle again, with no model. Each step is compared with its record. Exits with 1 if one differs."""
    from astra.bundles.replay.consent import Consent
    from astra.bundles.replay.replayer import replay as play

    with interruptible() as cancel:
        consent = Consent(flags, partial(_ask, cancel) if has_terminal() else None, pull, allow_setup)
        report = play(bundle, consent, keep, print_notice, (discard) if as_json else _show_outcome, cancel)
    if as_json:
        show(json.dumps(report.to_json(), indent=2))
    else:
        show("\n".join(report.summary()))
    raise typer.Exit(0 if report.same else 1)


def _ask(cancel: Cancel, question: str) -> bool:
    try:
        return run_until_cancelled(partial(ask, question), cancel)
    except (typer.Abort, Stop) as end:
        raise Stop(end.status if isinstance(end, Stop) else Status.INTERRUPTED, "Nothing was replayed.") from None


def _show_outcome(outcome: "StepOutcome") -> None:
    show("\n".join(outcome.lines()))
    sys.stdout.flush()


def _print_output_and_notices(event: "Event") -> None:
    from astra.events import ActionOutput

    if isinstance(event, ActionOutput):
        sys.stdout.write(visible(event.text.replace("\r\n", "\n")))
        sys.stdout.flush()
    print_notice(event)
