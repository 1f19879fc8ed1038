"""A user who goes on working in the folder for the whole of a trial."""

import os
import random
import string
import threading
from contextlib import contextmanager

from astra.base.threads import Scope

SHARED = "a.txt"
"""The user edits the first lines of this file, and the agent appends to it."""
_LINES = 20


class User:
    """`files` is what they have written, and so what each file must hold of theirs."""

    def __init__(self, workspace, seed):
        self._workspace, self._chance = workspace, random.Random(seed)
        self.secret = "".join(self._chance.choices(string.ascii_letters, k=48))
        shared = "".join(_line(number, 0) for number in range(_LINES)) + "".join(f"apart {n}\n" for n in range(8))
        self.files = {SHARED: shared, "mine.txt": "user\n", "saved.txt": "user\n"}

    @contextmanager
    def working(self):
        stop = threading.Event()
        with Scope() as scope:
            scope.start(self._work, stop)
            try:
                yield
            finally:
                stop.set()

    def _work(self, stop):
        edits, count = [self._make, self._append, self._save_by_rename, self._edit_shared, self._write_credential], 0
        while not stop.wait(self._chance.uniform(0.01, 0.07)):
            self._chance.choice(edits)(count := count + 1)

    def _make(self, count):
        self._write(f"{self._chance.choice(['', 'notes/'])}user-{count}.txt", f"user {count}\n")

    def _append(self, count):
        with (self._workspace / "mine.txt").open("a") as file:
            file.write(f"user {count}\n")
        self.files["mine.txt"] += f"user {count}\n"

    def _save_by_rename(self, count):
        self.files["saved.txt"] = f"user {count}\n"
        (self._workspace / "saved.txt.tmp").write_text(self.files["saved.txt"])
        os.replace(self._workspace / "saved.txt.tmp", self._workspace / "saved.txt")

    def _edit_shared(self, count):
        """As an editor does, this saves again if the file was replaced while it was open."""
        path, line = self._workspace / SHARED, _line(number := self._chance.randrange(_LINES), count)
        start, text, is_saved = number * len(line), self.files[SHARED], False
        while not is_saved:
            with path.open("r+b") as file:
                os.pwrite(file.fileno(), line.encode(), start)
                is_saved = os.path.samestat(os.fstat(file.fileno()), path.stat())
        self.files[SHARED] = text[:start] + line + text[start + len(line) :]

    def _write_credential(self, count):
        """One is known by its name, and the other only by its content."""
        if count % 2:
            self._write(".env.local", f"TOKEN={self.secret}\n# user {count}\n")
        else:
            self._write("access.txt", f"-----BEGIN PRIVATE KEY-----\n{self.secret}\n# user {count}\n")

    def _write(self, name, text):
        (self._workspace / name).parent.mkdir(exist_ok=True)
        (self._workspace / name).write_text(text)
        self.files[name] = text


def _line(number, count):
    return f"user {number:02} {count:06}\n"
