"""The real app under Textual's pilot, with a real sandbox and a scripted model."""

import asyncio
import functools
import time
from contextlib import asynccontextmanager

from textual import events

from astra.cancel import Cancel
from astra.frontends.chat.controller import Chat
from astra.frontends.evals.scripted_model import ScriptedServer
from astra.frontends.tui.app import Astra
from astra.runtime.launch import Launch
from tests.driver import KEY


def piloted(test):
    """Let pytest run a test that is a coroutine."""
    return functools.wraps(test)(lambda *args, **kwargs: asyncio.run(test(*args, **kwargs)))


class Screen:
    def __init__(self, pilot, server):
        self.pilot, self.app, self.server = pilot, pilot.app, server
        self.chat = pilot.app.chat

    @property
    def transcript(self):
        """The whole transcript, including what has scrolled out of view."""
        lines = (line for block in self.app.feed.blocks for line in block.lines(200, self.app.transcript.is_expanded))
        return "\n".join(line.text for line in lines)

    @property
    def shown(self):
        """What is on the screen."""
        return "\n".join(line.text for line in self.app.screen._compositor.render_strips())

    @property
    def told(self):
        """The last thing that the model was told."""
        return self.server.requests[-1].json["messages"][-1]["content"]

    async def until(self, condition):
        """Wait for a condition, or for text to be on the screen."""
        deadline = time.monotonic() + 90
        while not (condition in self.shown if isinstance(condition, str) else condition()):
            assert time.monotonic() < deadline, f"Gave up on {condition}:\n{self.transcript}\n{self.shown}"
            await asyncio.sleep(0.01)

    async def press(self, *keys):
        """Press the keys all at once, as a fast typist would, and wait for them to be handled."""
        for key in keys:
            self.app.post_message(events.Key(key, key if len(key) == 1 else None))
        await self.pilot.pause(0)
        await self.pilot.pause(0)

    async def send(self, text):
        self.app.post_message(events.Paste(text + " "))
        await self.press("enter")
        await self.until(lambda: not self.app.prompt.text)

    async def idle(self):
        await self.until(lambda: not self.chat.busy and self.chat.events.empty() and not self.app.feed.began)

    async def do(self, text):
        """Send a line that raises no question, and return what it added to the transcript."""
        await self.send(text)
        await self.until(lambda: self._is_asked() or not self.chat.busy)
        assert not self._is_asked(), self.shown
        await self.idle()
        return self.transcript.rpartition(text.split("\n")[0] + "\n")[2]

    async def answer(self, question, *keys):
        """Wait for a dialog with that text, and press keys. Returns what was on the screen."""
        await self.until(lambda: self._is_asked() and question in self.shown)
        await self.until(lambda: time.monotonic() > getattr(self.app.dialog, "armed_at", 0))
        shown, dialog = self.shown, self.app.dialog
        await self.press(*keys)
        await self.until(lambda: self.app.dialog is not dialog)
        return shown

    def _is_asked(self):
        return self.app.dialog and not self.app.dialog.asked.future.done()


@asynccontextmanager
async def opened(astra, *script, size=(80, 24), has_terminal=False, resume=None, **flags):
    with ScriptedServer(script) as server:
        given = {"model": "scripted", "base_url": server.url, "api_key": KEY, "image": astra.image} | flags
        chat = Chat(given, astra.workspace, resume, Launch.endpoint, has_terminal=has_terminal)
        try:
            async with Astra(chat, Cancel()).run_test(size=size) as pilot:
                screen = Screen(pilot, server)
                await screen.idle()
                yield screen
        finally:
            chat.close()
