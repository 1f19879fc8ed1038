"""Forking a session for an attempt, and giving the winner's history back to the origin."""

import shutil
from contextlib import suppress

from astra.agent.trace import traces
from astra.cancel import Cancel
from astra.errors import Status
from astra.messages import Extra, Message
from astra.runtime.launch import Launch
from astra.storage.sessions.session import Session
from astra.workbench.git.private_git import share_git_exports
from astra.workbench.history.fork import duplicate
from astra.workbench.history.timeline import Timeline
from astra.workbench.home import Home
from astra.workbench.workspace.copied import CopiedWorkspace
from astra.workbench.workspace.journal import Transition
from astra.workbench.workspace.repositories import HELD_COMMITS


def fork_for_attempt(home: Home, source: Timeline) -> Session:
    """Return a new session that is as `source` stands, with the changes that it holds back.

    A session that has never run gives one that is just as new, so that its first start offers the set-up.
    """
    parent = source.session
    if source.checkpoints:
        session = duplicate(home.sessions, source, home.identity(parent.id)).session
        session.state.sandbox.commits = dict(parent.state.sandbox.commits)  # Only its own commits need a branch.
    else:
        session = home.sessions.new(None)
        session.header = parent.header.model_copy(update={"id": session.id}, deep=True)
        if parent.messages:
            session.append(*parent.messages)
    session.state.holds_commits = True
    return session


def adopt(launch: Launch, winner: Timeline, title: str) -> None:
    """Make the origin what it would be had it done the winner's work itself, in one transaction.

    The user's folder is not written to, so the changes then wait in the origin.
    """
    home, origin, fork = launch.home, launch.session, winner.session
    header = fork.header.model_copy(update={"id": origin.id, "created": origin.header.created}, deep=True)
    header.title = origin.header.title or title
    header.options = launch.settings.to_store() | {name: header.options[name] for name in ("model", "base_url")}
    header.state.detached, header.state.disk = origin.state.detached, origin.state.disk
    header.state.holds_commits = origin.state.holds_commits
    header.state.sandbox.container, header.state.sandbox.snapshot = "void", False
    _share_files(home, fork.id, origin.id)
    with home.at_rest(origin, launch.emit) as workspace:
        timeline = workspace.timeline
        if timeline.has_sides:
            workspace.recover(Cancel())
        timeline.pin(winner.checkpoints, winner.sides)

        def take_history() -> None:
            origin.header, origin.redact = header, fork.redact
            origin.truncate(0)
            origin.append(*fork.messages)
            origin.write("trace", len(origin.entries("trace")), *traces(fork))
            timeline.replace(list(winner.checkpoints), timeline.sides)

        workspace.journal.carry_out(Transition(sides=winner.sides), take_history)


def hand_over(launch: Launch) -> str:
    """Bring the origin's changes out as at the end of any turn. Return why a person should look, if they should."""
    origin = launch.session
    with launch.home.at_rest(origin, launch.emit) as workspace:
        assert isinstance(workspace, CopiedWorkspace)
        reason = origin.redact(workspace.end_turn_at_rest())
        origin.info.sandbox = workspace.describe(origin.info.sandbox)
        origin.state.conversation.news = "\n".join(workspace.news)
    if reason:
        origin.info.exit_status = Status.NEEDS_REVIEW
        extra = Extra(exit_status=Status.NEEDS_REVIEW, submission=origin.info.submission or "")
        origin.replace_last(Message(role="exit", content=reason, extra=extra))
    return reason


def _share_files(home: Home, fork: str, origin: str) -> None:
    """Give the origin the fork's git exports, its held commits, and its log of network requests."""
    source, target = home.identity(fork).folder, home.identity(origin).folder
    target.mkdir(parents=True, exist_ok=True)
    share_git_exports(source, target)
    with suppress(FileNotFoundError):
        shutil.copytree(source / HELD_COMMITS, target / HELD_COMMITS, dirs_exist_ok=True)
    with suppress(FileNotFoundError):
        requests = (source / "network.jsonl").read_bytes()
        with (target / "network.jsonl").open("ab") as log:
            log.write(requests)
