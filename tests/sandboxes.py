"""A bare sandbox, with no guard and no session around it."""

import os
import secrets
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from astra.base.mounts import WORKSPACE
from astra.cancel import Cancel
from astra.sandbox.mounts import Mount
from astra.sandbox.sandbox import Sandbox
from astra.sandbox.spec import SessionIdentity, Spec
from tests.driver import clean_up

STRANGER = 54321 if os.getuid() == 0 else os.getuid()
"""A user that no image knows."""


@dataclass
class PlainView:
    root: Path

    def mounts(self):
        return [Mount(WORKSPACE, self.root)]

    def furnish(self):
        pass


class Box:
    def __init__(self, engine, folder, image, name="workspace", owner=STRANGER, **spec):
        self.workspace, self.notices = folder / name, []
        self.workspace.mkdir(mode=0o700)
        os.chown(self.workspace, owner, -1)
        self.engine, self.spec = engine, Spec(SessionIdentity(folder, "test", secrets.token_hex(4)), image, **spec)

    def start(self):
        self.sandbox = Sandbox(self.engine, self.spec, PlainView(self.workspace), self.notices.append)
        self.sandbox.start()

    def cycle(self):
        self.sandbox.stop()
        self.start()

    def __call__(self, script, timeout=60):
        return self.sandbox.run(script, timeout, Cancel())


@contextmanager
def running(engine, folder, image, **options):
    box = Box(engine, folder, image, **options)
    try:
        box.start()
        yield box
    finally:
        box.sandbox.stop(commit=False)
        clean_up(engine, folder)
