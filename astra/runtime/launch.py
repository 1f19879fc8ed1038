"""From what the user asked for to a session that is theirs to run, with its settings."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from astra.errors import UsageError
from astra.events import Emit, Notice
from astra.models.endpoint import Endpoint, resolve
from astra.sandbox.network.policy import parse_rule
from astra.sandbox.time_zone import host_zone
from astra.settings import Settings
from astra.storage.sessions.session import Session
from astra.workbench.guard.location import check_workspace
from astra.workbench.home import Home


@dataclass
class Launch:
    """A claimed session with its resolved settings. `flags` has only the options that the user gave this time."""

    home: Home
    session: Session
    workspace: Path
    settings: Settings
    flags: Mapping[str, Any]
    emit: Emit

    def endpoint(self) -> Endpoint:
        settings, flags, stored = self.settings, self.flags, self.session.header.options
        if stored.get("model") and not flags.keys() & {"base_url", "model"}:
            # A session goes on with the service that it had, whatever has become the default since.
            flags = {**flags, "base_url": stored.get("base_url")}
            settings = settings.model_copy(update={"base_url": flags["base_url"]})
        return endpoint_for(settings, flags, self.emit)


def endpoint_for(settings: Settings, flags: Mapping[str, Any], emit: Emit) -> Endpoint:
    return resolve(settings.model, settings.base_url, flags.get("api_key"), emit, explicit_url="base_url" in flags)


@contextmanager
def launching(flags: Mapping[str, Any], folder: Path | None, resume: str | None, emit: Emit) -> Iterator[Launch]:
    """Claim a new session in `folder`, or the stored one that `resume` names, so that no other process can use it."""
    with Home() as home:
        session = None if resume else home.sessions.new(None)
        session_id = session.id if session else home.sessions.resolve(resume or "")
        with home.sessions.claim(session_id):
            session = session or home.sessions.load(session_id)
            header = session.header
            if resume and not (header.workspace or folder):
                raise UsageError(f"Session {session_id} does not say where it worked. Give its workspace with -C.")
            workspace = check_workspace(folder or Path(header.workspace or "."), home.folder)
            if header.workspace not in (None, str(workspace)) and Path(header.workspace or "").is_dir():
                raise UsageError(f"Session {session_id} works in {header.workspace}. Leave out -C, or start a new one.")
            header.workspace = str(workspace)
            if not resume:
                header.state.time_zone = host_zone()
            stored = {"mount": False} | header.options if header.options else {"model": header.info.model}
            settings = Settings.load(workspace, {**_implied(flags), **flags}, stored)
            for rule in settings.allow_host:
                parse_rule(rule)
            _check_kind(session, settings)
            # On a resume, only a new --setup may fetch the dependencies that the agent has added to the manifests.
            header.state.setup_given |= bool(resume) and "setup" in flags
            header.state.declared_given = [
                kind for kind in ("devcontainer", "compose", "mcp") if flags.get(kind) and getattr(settings, kind)
            ]
            _note_lost_variables(session, settings, emit)
            yield Launch(home, session, workspace, settings, flags, emit)


def _implied(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Naming a model turns Auto off, naming a check turns checking on, and a kind of workspace turns the other off."""
    opposites = {"model": "auto", "verify": "no_verify", "copy": "mount", "mount": "copy"}
    return {other: False for flag, other in opposites.items() if flags.get(flag)}


def _check_kind(session: Session, settings: Settings) -> None:
    stored = session.header.options
    if settings.on_copy and settings.mount:
        raise UsageError("--copy leaves your folder alone, and --mount works right in it. Choose one.")
    if stored and settings.on_copy != stored.get("on_copy", False):
        raise UsageError(f"Session {session.id} keeps its changes where it began to. For a copy, use `astra fork`.")
    if stored and settings.mount != stored.get("mount", False):
        raise UsageError(f"Session {session.id} began without --mount. Leave that out, or start a new session.")


def _note_lost_variables(session: Session, settings: Settings, emit: Emit) -> None:
    given = [entry.partition("=")[0] for entry in settings.env]
    if lost := [name for name in session.state.variables if name not in given]:
        emit(Notice(f"Values given to --env are never stored, so {', '.join(lost)} must be given again.", "warning"))
    session.state.variables = given + lost
