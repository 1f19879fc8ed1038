"""Runs with MCP servers, in this process and against a scripted model."""

import sys
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from astra.cancel import Cancel
from astra.events import Notice
from astra.frontends.evals.scripted_model import ScriptedServer
from astra.runtime.launch import launching
from astra.runtime.run import Run

SDK_SERVER, UNRULY_SERVER = (str(Path(__file__).with_name(f"{name}_server.py")) for name in ("sdk", "unruly"))
UNRULY = {"command": sys.executable, "args": ["-I", UNRULY_SERVER]}
TOKEN = "tok-0123456789abcdef"


@dataclass
class Seen:
    events: list = field(default_factory=list)
    run: Run = None
    requests: list = None

    @property
    def notices(self):
        return "\n".join(event.text for event in self.events if isinstance(event, Notice))

    @property
    def results(self):
        return [message.content for message in self.run.session.messages if message.extra.command]

    def tools(self, request=0):
        return {tool["function"]["name"]: tool["function"] for tool in self.requests[request].json["tools"]}


@contextmanager
def running(folder, replies, *, servers=(), user=None, confirm=None, resume=None, **flags):
    seen = Seen()
    with ScriptedServer([*replies, "Done."]) as model:
        usual = {"model": "scripted", "base_url": model.url, "api_key": "k", "protocol": "tools", "setup": "none"}
        with launching(usual | flags, folder, resume, seen.events.append) as launch:
            given = (launch.home, launch.session, launch.settings, launch.endpoint(), seen.events.append)
            with Run(*given, user, confirm, servers=servers) as seen.run:
                seen.requests = model.requests
                yield seen


def run(folder, *replies, **options):
    with running(folder, replies, **options) as seen:
        seen.status = seen.run.request("Do it.", Cancel())
    return seen
