"""Kills and ill-timed saves, placed at the calls by which astra changes the disk."""

import fcntl
import os
import threading
from contextlib import ExitStack, contextmanager
from typing import NamedTuple
from unittest.mock import patch

from hypothesis import strategies as st

from astra.storage.sessions.database import SessionDatabase
from astra.storage.trees import live

_CHANGING = ("rename", "replace", "link", "unlink", "mkdir", "rmdir", "symlink", "write", "fchmod", "utime")


class Killed(BaseException):
    pass


class Hazard(NamedTuple):
    kill_at: int | None = None
    """How many calls go through before the kill. With a slip, they are counted from that."""
    slip_at: int | None = None
    """How many files astra replaces, creates or removes before one is saved at the last moment."""
    by_rename: bool = False


hazards = st.one_of(
    st.just(Hazard()),
    st.builds(Hazard, kill_at=st.integers(0, 30)),
    st.builds(Hazard, st.none() | st.integers(0, 3), st.integers(0, 1), st.booleans()),
)


class _Fuse:
    def __init__(self, hazard, save):
        self._calls, self._slips, self._save = hazard.kill_at, hazard.slip_at, save
        self._thread = threading.current_thread()

    def guard(self, name, real):
        def call(*arguments, **options):
            if threading.current_thread() is self._thread:
                self._before(name, arguments, options)
            return real(*arguments, **options)

        return call

    @contextmanager
    def paused(self):
        """The calls made during the block are not astra's."""
        thread, self._thread = self._thread, None
        yield
        self._thread = thread

    def _before(self, name, arguments, options):
        if self._slips is not None and (target := _target(name, arguments, options)):
            self._slips = self._slips - 1 if self._slips else None
            if self._slips is None:
                with self.paused():
                    self._save(*target)
        if self._slips is None and self._calls is not None:
            self._calls -= 1
            if self._calls < 0:
                raise Killed


def _target(name, arguments, options):
    """The descriptor of the folder and the name in it, if this call is the one that changes a file for good."""
    if name == "exchange":
        return arguments[0], arguments[2]
    if name in ("rename", "link") and "dst_dir_fd" in options:
        names = [name for name in arguments if not name.startswith(".astra-")]
        return (options["dst_dir_fd"], names[0]) if names else None
    return None


@contextmanager
def exposed_to(hazard, save):
    """After a kill every further call fails too, so that no handler can clean up. `save` takes a folder and a name."""
    fuse = _Fuse(hazard, save)
    with ExitStack() as stack, patch.object(fcntl, "flock", wraps=fcntl.flock) as flock:
        for owner, name in (*((os, name) for name in _CHANGING), (live, "exchange"), (SessionDatabase, "transaction")):
            stack.enter_context(patch.object(owner, name, fuse.guard(name, getattr(owner, name))))
        try:
            yield fuse.paused
        except Killed:
            for call in flock.call_args_list:  # The kernel frees a dead process's locks.
                if not isinstance(call.args[0], int):
                    call.args[0].close()
            raise
