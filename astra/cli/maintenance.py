"""`astra doctor` and `astra gc`."""

import json
from typing import Annotated

import typer

from astra.base.text import size
from astra.cli.common import AsJson, print_notice, say, show
from astra.cli.options import MODEL, SANDBOX, Flags, with_flags


@with_flags({name: (MODEL | SANDBOX)[name] for name in ("model", "base_url", "api_key", "image", "runtime")})
def doctor(flags: Flags, as_json: AsJson = False) -> None:
    """Check the engine, the image, the limits and the key."""
    from astra.runtime.doctor import examine

    findings = list(examine(flags))
    if as_json:
        show(json.dumps([finding._asdict() for finding in findings]))
    else:
        show("\n".join(f"{'ok  ' if ok else 'FAIL'}  {topic:<9} {text}" for topic, ok, text in findings))
    raise typer.Exit(0 if all(finding.ok for finding in findings) else 1)


def gc(
    days: Annotated[
        float, typer.Option(min=0, metavar="N", help="Keep every step of sessions used in the last N days.")
    ] = 30,
) -> None:
    """Free disk. Every session keeps its conversation, its last snapshot, and its first and last checkpoints."""
    from astra.sandbox.engine.client import Engine
    from astra.workbench import housekeeping
    from astra.workbench.home import Home

    with Home() as home:
        engine = Engine()
        home.finish_cut_off_writes(print_notice, lambda _: True)
        freed = housekeeping.tidy_up(home, engine, days)
    say(f"Freed {size(freed)} of checkpoints, and what no session needs in the engine.")
