"""`astra sessions`."""

import json
from typing import Annotated

import typer

from astra.base.text import counted, size
from astra.cli.common import AsJson, Id, Yes, print_notice, require_confirmation, say, show

app = typer.Typer(help="List, show and remove sessions.", no_args_is_help=True)


@app.command("list")
def list_sessions(as_json: AsJson = False) -> None:
    """List sessions, newest first, with the disk that each uses."""
    from astra.storage.sessions.listing import overview

    rows = overview()
    if as_json:
        return show(json.dumps(rows))
    if not rows:
        return say('There are no sessions yet. Start one with `astra -t "TASK"`.')
    width = max(len(row["id"]) for row in rows)
    lines = [f"{'ID':<{width}}  {'LAST USED':<16}  {'STATUS':<21}  STEPS     DISK  TASK"]
    for row in rows:
        when, task = row["updated"][:16].replace("T", " "), " ".join((row["title"] or "").split())[:60]
        disk = size(row["disk_bytes"])
        lines.append(f"{row['id']:<{width}}  {when}  {row['status']:<21}  {row['n_steps']:>5}  {disk:>7}  {task}")
    return show("\n".join(lines))


@app.command("show")
def show_session(
    session: Id,
    as_json: AsJson = False,
    trace: Annotated[bool, typer.Option("--trace", help="Show each task's operations and timings instead.")] = False,
) -> None:
    """Show a session's steps. With --json, its astra-1 trajectory."""
    from astra.agent.trace import traces
    from astra.base import config
    from astra.frontends.console.replay import print_session
    from astra.storage.sessions import trajectory
    from astra.storage.sessions.store import SessionStore

    found = SessionStore(config.home()).load(session)
    if trace and as_json:
        show(json.dumps([entry.model_dump() for entry in traces(found)]))
    elif trace:
        show("\n\n".join(f"Task {number}: {entry}" for number, entry in enumerate(traces(found), 1)))
    elif as_json:
        show(trajectory.dump(found).decode().strip())
    else:
        print_session(found)


@app.command("rm")
def remove(sessions: Annotated[list[str], typer.Argument(metavar="ID...")], yes: Yes = False) -> None:
    """Remove sessions for good, with their snapshots, checkpoints, copies and held-back files."""
    from astra.sandbox.engine.client import Engine
    from astra.storage.trees.garbage import collect
    from astra.workbench import housekeeping
    from astra.workbench.home import Home

    with Home() as home:
        ids = list(dict.fromkeys(map(home.sessions.resolve, sessions)))
        require_confirmation(f"Remove {', '.join(ids)}? Their changes can then no longer be undone or applied.", yes)
        engine = Engine()
        home.finish_cut_off_writes(print_notice, lambda header: header.id in ids)
        for identity in ids:
            with home.sessions.claim(identity):
                housekeeping.remove_session(home, engine, identity)
        collect(home.trees)
        home.sessions.database.shrink()
    say(f"Removed {counted(len(ids), 'session')}.")
