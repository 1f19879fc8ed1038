"""A bare sandbox, with no guard and no session around it."""

import os
import secrets
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from astra.base.callbacks import discard
from astra.base.mounts import WORKSPACE
from astra.cancel import Cancel
from astra.sandbox.mounts import Mount
from astra.sandbox.sandbox import Sandbox
from astra.sandbox.spec import SessionIdentity, Spec
from tests.driver import clean_up

STRANGER = 54321 if os.getuid() == 0 else os.getuid()
"""A user that no image knows."""
RUNTIME = os.environ.get("TEST_RUNTIME") or None


@dataclass
class MountOneFolder:
    workspace_folder: Path

    def before_start(self, cancel, *, is_restart):
        return [Mount(WORKSPACE, self.workspace_folder)]

    def once_running(self):
        pass

    def after_start(self, cancel):
        pass


class Box:
    def __init__(self, engine, folder, image, name="workspace", owner=STRANGER, **spec):
        self.workspace, self.notices = folder / name, []
        self.workspace.mkdir(mode=0o700)
        os.chown(self.workspace, os.getuid() if engine.has("rootless") else owner, -1)
        spec.setdefault("runtime", RUNTIME)
        self.engine, self.spec = engine, Spec(SessionIdentity(folder, "test", secrets.token_hex(4)), image, **spec)

    def start(self):
        self.sandbox = Sandbox(self.engine, self.spec, MountOneFolder(self.workspace), self.notices.append)
        self.sandbox.start(Cancel())

    def cycle(self):
        self.sandbox.stop()
        self.start()

    def __call__(self, script, timeout=60, cancel=None, show=discard):
        restart_note = self.sandbox.revive()
        return self.sandbox.execute(script, timeout, cancel or Cancel(), show, max_output=0).noting(restart_note)


@contextmanager
def running(engine, folder, image, **options):
    box = Box(engine, folder, image, **options)
    try:
        box.start()
        yield box
    finally:
        box.sandbox.stop(commit=False)
        clean_up(engine, folder)
