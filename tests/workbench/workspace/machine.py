"""A user, an agent, its background jobs and a check all work at once, among kills, undos and rewinds.

The real workspace runs with no container: whoever would be in the sandbox writes straight into the session's copy.
"""

import os
import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from astra.cancel import Cancel
from astra.errors import UsageError
from astra.storage.trees.watcher import Watcher
from astra.workbench.history.fork import Point
from astra.workbench.history.timeline import Timeline
from astra.workbench.home import Home
from astra.workbench.workspace import applying, operations
from tests.workbench.workspace.edits import (
    DRAFT,
    SHARED,
    Edit,
    difference,
    edits,
    ordinary,
    overlaps,
    placed,
    read,
    users_edits,
)
from tests.workbench.workspace.hazards import Hazard, Killed, exposed_to, hazards
from tests.workbench.workspace.ledger import Ledger, lines_of, visible

meanwhile = st.lists(st.tuples(st.just("agent"), edits) | st.tuples(st.just("user"), users_edits), max_size=4)
START = [Edit("append", path) for path in ("a", "d/a", "d/d/a", *[SHARED] * 12)]


def ignore(_):
    pass


def start(workspace):
    workspace.open(workspace.default_user(), Cancel(), rootless=False)
    workspace.prepare_mounts(Cancel(), is_restart=False)


def lines_in(store, entry):
    return store.read(entry.id).decode().splitlines() if entry and not entry.is_folder else []


def diff_of(timeline, length=None):
    """How many times `diff` adds each line to each path, and all the lines that it could bring back."""
    counts, stored = Counter(), set()
    for path, before, after in timeline.changes(timeline.checkpoints[:length]):
        for entry, sign in (before, -1), (after, 1):
            lines = lines_in(timeline.trees, entry)
            counts.update({(path, line): sign * lines.count(line) for line in lines})
            stored.update(lines if sign < 0 else ())
    return difference(Counter(), counts), stored


class Machine(RuleBasedStateMachine):
    """Every rule can run in every state. It first starts or stops the session if it has to."""

    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.base = Path(tempfile.mkdtemp()).resolve()
        self.stack.callback(shutil.rmtree, self.base)
        self.stack.enter_context(patch.dict(os.environ, ASTRA_HOME=str(self.base / "home")))
        self.stack.enter_context(patch.object(tempfile, "tempdir", str(self.base)))
        self.folder = self.base / "folder"
        self.folder.mkdir()
        self.ledger = Ledger()
        self.home = self.workspace = self.copy = None
        self.is_running = self.is_cut_off = False
        self.applied, self.kept_aside, self.untimed = set(), set(), set()
        """The agent's pairs as of the last `apply`, the lines that a clash or a rewind has stored outside the diff,
        and the paths whose changes belong to no one step."""
        self.half_applied = set()
        self.net_at_step = {}

    @initialize(is_watched=st.booleans(), more=st.lists(users_edits, max_size=3), hazard=hazards)
    def begin(self, is_watched, more, hazard):
        if not is_watched:
            self.stack.enter_context(patch.object(Watcher, "drain", lambda _: None))
        self.work(("user", edit) for edit in START)
        self.ledger.users_paths.clear()
        self.work(("user", edit) for edit in more)
        with Home() as home:
            session = home.sessions.new(str(self.folder))
            session.save()
        self.id = session.id
        with self.surviving(hazard):
            self.run()
        self.run()

    def teardown(self):
        with self.stack:
            self.let_go()

    @rule(edit=users_edits)
    def user_edits(self, edit):
        self.ledger.edit("user", self.folder, edit)

    @rule(edit=edits)
    def job_writes(self, edit):
        if self.is_running:
            self.untimed |= self.ledger.edit("agent", self.copy, edit)

    @rule(first=edits, during=meanwhile, after=st.lists(users_edits, max_size=1), hazard=hazards)
    def agent_acts(self, first, during, after, hazard):
        self.run()
        self.workspace.before_action("", "agent", Cancel())
        self.check_synced()
        step = self.next_step()
        self.work([("agent", first), *during])
        with self.surviving(hazard):
            self.workspace.after_action()
            with self.unharmed():
                self.work(("user", edit) for edit in after)
            self.workspace.record(step, None)

    @rule(path=ordinary, during=st.lists(users_edits, max_size=1), hazard=hazards)
    def check_runs(self, path, during, hazard):
        self.run()
        self.workspace.before_action("", "tool", Cancel())
        found = read(self.copy)
        if all(kind == ("file" if at == path else "folder") for at, (kind, _) in found.items() if overlaps(at, [path])):
            self.ledger.edit("tool", self.copy, Edit("append", path))
        self.work(("user", edit) for edit in during)
        with self.surviving(hazard._replace(slip_at=None)):
            self.workspace.after_action()
            self.workspace.record(self.workspace.session.info.n_steps, None)

    @rule(during=meanwhile, hazard=hazards)
    def time_passes(self, during, hazard):
        self.run()
        self.untimed |= self.work(during)
        with self.surviving(hazard):
            self.settle()
            self.workspace.end_turn()
        if hazard == Hazard():
            self.check_synced()

    @rule(during=meanwhile, after=st.lists(users_edits, max_size=2))
    def is_killed_during_an_action(self, during, after):
        self.run()
        self.workspace.before_action("", "agent", Cancel())
        self.note_clashes()
        self.next_step()
        self.work(during)
        self.let_go()
        self.is_cut_off = True
        self.work(("user", edit) for edit in after)

    @rule(stopping=hazards, starting=hazards)
    def restarts(self, stopping, starting):
        with self.surviving(stopping):
            self.stop()
        with self.surviving(starting):
            self.run()

    @rule(edit=edits, hazard=hazards)
    def another_session_uses_the_copy(self, edit, hazard):
        """Its way out is closed by plan mode, so nothing that it writes may ever show."""
        self.stop()
        self.recover()
        with Home() as home, closing(home.workspace(home.sessions.new(str(self.folder)), ignore)) as other:
            other.plan_mode = True
            with suppress(Killed):
                with exposed_to(hazard._replace(slip_at=None), None):
                    start(other)
                other.before_action("", "plan", Cancel())
                assert lines_of(placed(read(other.root))) <= lines_of(placed(read(self.folder)))
                self.ledger.edit("stranger", other.root, edit)
                other.stopped()

    @rule(hazard=hazards, after=st.lists(users_edits, max_size=1))
    def undo(self, hazard, after):
        self.take_back(operations.undo, hazard, after)

    @rule()
    def undo_twice(self):
        self.stop()
        self.recover()
        before = read(self.folder)
        is_redo = "last undo" in self.take_back(operations.undo).title
        self.take_back(operations.undo)
        differing = [path for path, _ in read(self.folder).items() ^ before.items()]
        # Where `apply` could not finish, a redo errs on the side of holding back.
        assert is_redo or all(overlaps(path, self.half_applied) for path in differing), differing

    @rule(back=st.integers(1, 3), hazard=hazards)
    def rewind(self, back, hazard):
        self.stop()
        self.recover()
        if not (steps := self.load().session.info.n_steps):
            return
        step, twins, ledger = max(steps - back, 0), [], self.ledger
        ledger.inexact |= self.untimed
        length, diff = len(self.workspace.timeline.checkpoints), diff_of(self.workspace.timeline)
        self.kept_aside |= diff[1]

        def plan(workspace):
            return operations.rewind(
                workspace, self.home.sessions, lambda: Point(step, 0, workspace.timeline.until(step)), twins.append
            )

        self.take_back(plan, hazard, target=self.net_at_step[step])
        if self.load().session.info.n_steps == step:
            twin = Timeline(self.home.sessions.load(twins[0]), self.home.trees)
            assert diff_of(twin, length) == diff
            ledger.agents_net = self.net_at_step[step].copy()

    @rule(hazard=hazards)
    def apply(self, hazard):
        self.stop()
        self.recover()
        self.applied |= self.ledger.agent_added
        with self.surviving(hazard), suppress(UsageError):
            self.half_applied |= {step.path for step in applying.apply_changes(self.load()).carry_out()}
            self.workspace.release_copy()
        self.let_go()

    @invariant()
    def promises_hold(self):
        for copy in self.base.glob("home/workspaces/*/copies/*/copy"):
            assert not [line for line in lines_of(placed(read(copy))) if line.startswith("secret")]
        folder = read(self.folder)
        assert not [line for line in lines_of(placed(folder)) if line.startswith("stranger")]
        if not self.is_cut_off:
            self.load()
            self.note_clashes()
            self.ledger.check_what_came_out(folder, self.applied)
            self.ledger.check_nothing_is_lost(folder, self.kept_aside | diff_of(self.workspace.timeline)[1])
            assert not [path for path in folder if DRAFT in path]

    def take_back(self, plan, hazard=Hazard(), after=(), target=None):  # noqa: B008
        """Whatever the operation changes in the folder must be the agent's work, and without a clash, all of that."""
        self.stop()
        self.recover()
        ledger, operation = self.ledger, plan(self.load())
        if is_redo := "last undo" in operation.title:  # A job may have written there since the undo.
            ledger.users_paths |= self.untimed
        self.note_clashes(operation.clashes)
        before, users = placed(read(self.folder)), ledger.users_net.copy()
        due = ledger.exact(difference(ledger.agents_net, target or Counter()))
        with self.surviving(hazard):
            self.note_clashes(operation.carry_out())
            self.workspace.release_copy()
        self.let_go()
        if was_cut_off := self.is_cut_off:
            ledger.inexact |= self.work(("user", edit) for edit in after)
            self.recover(check=False)
        now = placed(read(self.folder))
        done = difference(difference(users, ledger.users_net), difference(before, now))
        self.untimed |= {path for path, _ in done}
        ledger.agents_net.update(done)
        if not is_redo:
            assert all(count * due.get(pair, 0) > 0 for pair, count in ledger.exact(done).items()), (done, due)
            if not was_cut_off:
                assert all(now[pair] == (count > 0) for pair, count in ledger.exact(due).items()), (now, due)
        return operation

    def work(self, edits):
        roots = {"user": self.folder, "agent": self.copy}
        return {path for author, edit in edits for path in self.ledger.edit(author, roots[author], edit)}

    def next_step(self):
        session = self.workspace.session
        self.net_at_step[session.info.n_steps] = self.ledger.agents_net.copy()
        session.info.n_steps += 1
        session.save()
        return session.info.n_steps

    def settle(self):
        """A poll records only once it has found the folders calm."""
        for _ in range(3):
            self.workspace.poll()

    def load(self):
        if not self.workspace:
            self.home = Home()
            self.workspace = self.home.workspace(self.home.sessions.load(self.id), ignore)
            self.follow_clashes(self.workspace.timeline)
        return self.workspace

    def run(self):
        if not self.is_running:
            self.let_go()
            start(self.load())
            self.copy, self.is_running, self.is_cut_off = self.workspace.root, True, False
            self.note_clashes()

    def stop(self):
        if self.is_running:
            self.is_running = False
            self.workspace.stopped()
            self.let_go()

    def recover(self, check=True):
        self.let_go()
        self.load().recover(Cancel())
        self.workspace.bring_in()
        self.workspace.release_copy()
        self.is_cut_off = False
        if check:
            self.check_diff()
        self.let_go()

    def let_go(self):
        """Drop the locks and descriptors, as the kernel would for a process that has ended."""
        if workspace := self.workspace:
            self.note_clashes()
            self.workspace, self.is_running = None, False
            workspace.close()
            self.home.close()

    @contextmanager
    def surviving(self, hazard):
        try:
            with exposed_to(hazard, lambda folder, name: self.slip(folder, name, hazard)) as self.unharmed:
                yield
        except Killed:
            self.let_go()
            self.is_cut_off = True

    def slip(self, descriptor, name, hazard):
        """The user or a job saves the very file that astra is about to change."""
        for author, root in [("user", self.folder), *[("agent", self.copy)] * self.is_running]:
            for folder, _, _ in os.walk(root):
                if os.path.samestat(os.stat(folder), os.fstat(descriptor)):
                    path = Path(folder, name).relative_to(root).as_posix()
                    changed = self.ledger.edit(author, root, Edit("append", path, None, hazard.by_rename))
                    (self.untimed if self.is_running else self.ledger.inexact).update(changed)
                    return

    def follow_clashes(self, timeline):
        """Note each clash as it is stored, since a job that writes to the same path can resolve it within one sync."""
        advance = timeline.advance

        def advance_and_note(*arguments):
            advance(*arguments)
            self.note_clashes()

        timeline.advance = advance_and_note

    def note_clashes(self, steps=()):
        """A clash is in order only where the user has been at work."""
        ledger = self.ledger
        for path, *_ in (*steps, *self.workspace.timeline.sides.set_aside):
            assert overlaps(path.split("/")[0], ledger.users_paths), f"{path} clashed"
            ledger.inexact.add(path)
        for _, before, _ in self.workspace.timeline.sides.set_aside:
            self.kept_aside.update(lines_in(self.home.trees, before))

    def check_diff(self):
        self.note_clashes()
        self.ledger.check_diff(diff_of(self.workspace.timeline)[0])

    def check_synced(self):
        self.check_diff()
        assert not [path for path in read(self.copy) if DRAFT in path]
        self.ledger.check_agreement(visible(self.folder), visible(self.copy))
