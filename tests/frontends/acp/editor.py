"""An editor made of the protocol's official client, which runs `astra acp` as a process."""

import asyncio
import os
from contextlib import asynccontextmanager

from acp import PROTOCOL_VERSION, schema, spawn_agent_process

from tests.driver import KEY, Astra


class Editor:
    """Keeps what it is sent. `answers` has an option's id, or a function that gives one, for each question to come."""

    def __init__(self):
        self.updates, self.asked, self.answers, self.calls, self.methods = [], [], [], {}, []
        self._changed = asyncio.Event()

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)
        if update.session_update.startswith("tool_call"):
            assert (update.tool_call_id in self.calls) == (update.session_update == "tool_call_update")
            self.calls[update.tool_call_id] = update
        self._changed.set()

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append((tool_call, {option.option_id: option.kind for option in options}))
        self._changed.set()
        answer = self.answers.pop(0)
        chosen = await answer() if callable(answer) else answer
        outcome = schema.AllowedOutcome(option_id=chosen) if chosen else schema.DeniedOutcome()
        return schema.RequestPermissionResponse(outcome=outcome)

    async def until(self, condition):
        async with asyncio.timeout(120):
            while not condition():
                await self._changed.wait()
                self._changed.clear()

    async def say(self, session, *blocks):
        prompt = [schema.TextContentBlock(text=each) if isinstance(each, str) else each for each in blocks]
        return (await self.agent.prompt(session_id=session, prompt=prompt)).stop_reason

    def all(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.all(kind))

    def call(self, title):
        (found,) = [call for call in self.calls.values() if title in call.title]
        return found

    def has_output(self, text):
        return any(text in each for call in self.calls.values() for each in texts(call))


def diffs(call):
    return [(each.path, each.old_text, each.new_text) for each in call.content if each.type == "diff"]


def texts(call):
    return [each.content.text for each in call.content if each.type == "content"]


@asynccontextmanager
async def editing(*flags, **env):
    editor = Editor()

    def observe(event):
        if event.direction == "incoming":
            editor.methods.append(event.message.get("method"))

    variables = os.environ | {"ASTRA_GATEWAY_API_KEY": KEY} | env
    pipes = {"shutdown_timeout": 120, "stderr": asyncio.subprocess.PIPE}
    options = {"env": variables, "transport_kwargs": pipes, "observers": [observe]}
    async with spawn_agent_process(editor, *Astra.COMMAND, "acp", *flags, **options) as (editor.agent, editor.process):
        offered = schema.ClientCapabilities(
            fs=schema.FileSystemCapabilities(read_text_file=True, write_text_file=True), terminal=True
        )
        editor.hello = await editor.agent.initialize(protocol_version=PROTOCOL_VERSION, client_capabilities=offered)
        yield editor
    assert (await editor.process.stderr.read()).decode() in ("", "astra: Stopped by SIGTERM.\n")
    assert set(editor.methods) <= {None, "session/update", "session/request_permission", "$/cancel_request"}
