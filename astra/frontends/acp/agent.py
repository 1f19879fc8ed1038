"""The requests that an editor can make. astra never calls its `fs/*` or `terminal/*`, which act on the host."""

import asyncio
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from acp import PROTOCOL_VERSION, Client, RequestError, schema

from astra import __version__
from astra.agent.approval.modes import Mode
from astra.base.text import visible
from astra.errors import AstraError, UsageError
from astra.events import Notice
from astra.frontends.acp.controls import modes
from astra.frontends.acp.prompts import Block
from astra.frontends.acp.session import EditorSession
from astra.mcp import config
from astra.storage.sessions.listing import overview

EditorServer = schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer | schema.McpServerStdio

_CAPABILITIES = schema.AgentCapabilities(
    load_session=True,
    prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
    mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
    session_capabilities=schema.SessionCapabilities(
        list=schema.SessionListCapabilities(),
        resume=schema.SessionResumeCapabilities(),
        close=schema.SessionCloseCapabilities(),
    ),
)


class EditorAgent:
    """The library calls these methods by name, with a request's fields as keywords."""

    def __init__(self, flags: Mapping[str, Any]) -> None:
        self._flags = flags
        self._sessions: dict[str, EditorSession] = {}

    def on_connect(self, editor: Client) -> None:
        self._editor = editor

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_capabilities=_CAPABILITIES,
            agent_info=schema.Implementation(name="astra", version=__version__),
            auth_methods=[],
        )

    async def new_session(self, **request: Any) -> schema.NewSessionResponse:
        session = await self._open(None, **request)
        session.relay_after_response()
        return schema.NewSessionResponse(session_id=session.id, modes=modes(session.chat))

    async def load_session(self, session_id: str, **request: Any) -> schema.LoadSessionResponse:
        session = self._sessions.get(session_id) or await self._open(session_id, **request)
        await session.replay()
        session.relay_after_response()
        return schema.LoadSessionResponse(modes=modes(session.chat))

    async def resume_session(self, session_id: str, **request: Any) -> schema.ResumeSessionResponse:
        session = self._sessions.get(session_id) or await self._open(session_id, **request)
        session.relay_after_response()
        return schema.ResumeSessionResponse(modes=modes(session.chat))

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        with _explained():
            rows = [row for row in await asyncio.to_thread(overview) if row["title"] and row["workspace"]]
        return schema.ListSessionsResponse(
            sessions=[
                schema.SessionInfo(
                    session_id=row["id"],
                    cwd=cwd or visible(row["workspace"]),
                    title=visible(row["title"][:200]),
                    updated_at=row["updated"],
                )
                for row in rows
                if not cwd or row["workspace"] == os.path.realpath(cwd)
            ]
        )

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        with _explained():
            if mode_id not in list(Mode):
                raise UsageError(f"There is no mode {mode_id[:40]}. The modes are {', '.join(Mode)}.")
            self._session(session_id).chat.set_mode(Mode(mode_id))

    async def prompt(self, session_id: str, prompt: Sequence[Block], **_: Any) -> schema.PromptResponse:
        with _explained():
            return schema.PromptResponse(stop_reason=await self._session(session_id).prompt(prompt))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            session.cancel()

    async def close_session(self, session_id: str, **_: Any) -> None:
        with _explained():
            await self._close(self._session(session_id))

    async def close(self) -> None:
        """Close every session, even if one of them fails."""
        for error in await asyncio.gather(*map(self._close, self._sessions.values()), return_exceptions=True):
            if error:
                raise error

    def _session(self, session_id: str) -> EditorSession:
        if session_id not in self._sessions:
            raise UsageError(f"The session {session_id[:40]} is not open. Open it again, or start a new one.")
        return self._sessions[session_id]

    async def _open(
        self,
        resume: str | None,
        cwd: str,
        mcp_servers: Sequence[EditorServer] | None = None,
        additional_directories: Sequence[str] | None = None,
        **_: Any,
    ) -> EditorSession:
        warnings = ["The sandbox has only the project's first folder."] if additional_directories else []
        servers = config.parse({each.name: _entry(each) for each in mcp_servers or ()}, "the editor", warnings.append)
        with _explained():
            if resume == "" or not os.path.isabs(cwd) or "\0" in cwd:
                raise UsageError("The editor must name a session by its id, and a workspace by its absolute path.")
            session = await asyncio.to_thread(EditorSession, self._editor, self._flags, Path(cwd), resume, servers)
            self._sessions[session.id] = session
            try:
                await session.begin()
            except BaseException:
                await self._close(session)
                raise
        for warning in warnings:
            session.chat.emit(Notice(warning, "warning"))
        return session

    async def _close(self, session: EditorSession) -> None:
        """The session stays listed until it is closed, so that the end of the process waits for it too."""
        await session.close()
        self._sessions.pop(session.id, None)


def _entry(server: EditorServer) -> dict[str, object]:
    """Word one of the editor's servers as the config file would."""
    if isinstance(server, schema.McpServerStdio):
        return {"command": [server.command, *server.args], "env": {each.name: each.value for each in server.env}}
    if isinstance(server, schema.AcpMcpServer):
        return {"type": server.type}
    return {"type": server.type, "url": server.url, "headers": {each.name: each.value for each in server.headers}}


@contextmanager
def _explained() -> Iterator[None]:
    """Make the cause and the remedy the error's message, which is the part that editors show."""
    try:
        yield
    except AstraError as error:
        kind = RequestError.invalid_params() if isinstance(error, UsageError) else RequestError.internal_error()
        raise RequestError(kind.code, visible(str(error))) from None
