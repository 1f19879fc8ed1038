"""Starting a workbench with its project's dependencies: deciding whether a setup is due, and where it runs.

A setup never runs in a sandbox that the agent has used, which could have left anything there.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from astra.cancel import Cancel
from astra.events import Notice
from astra.sandbox.spec import Seed
from astra.sandbox.volumes import Volumes
from astra.sessions.state import SeedState, SetupState
from astra.text import listed
from astra.threads import background, result
from astra.workbench.home import Home
from astra.workbench.setup.cache import Cache, Entry
from astra.workbench.setup.job import Job, environment
from astra.workbench.setup.offer import lacking
from astra.workbench.setup.steps import SetupError
from astra.workbench.workbench import Workbench


class Setup:
    def __init__(self, home: Home, bench: Workbench, confirm: Callable[[str], bool] | None, cancel: Cancel) -> None:
        self._home, self._bench, self._confirm, self._cancel = home, bench, confirm, cancel
        self._ground, self._emit = bench.ground, bench.ground.emit
        self._state = bench.ground.session.state
        self._cache = Cache(home, bench.sandbox.engine)

    def start(self, *, early: bool) -> None:
        bench, state = self._bench, self._state
        asked, is_given, state.setup_given = bench.settings.setup, state.setup_given, False
        earlier, is_fresh = state.setup.command if state.setup else None, not state.container
        if state.had_another_image(bench.sandbox.spec.image):
            self._forget()
            is_fresh = True
        text = asked or earlier
        if asked == "none" or not (text or is_fresh):
            bench.start(early=early)
        elif not text:
            self._offer(early)
        elif is_fresh:
            self._start_seeded(text, early)
        else:
            self._resume(text, is_given, early)
        bench.may_install |= asked != "none" and bool(state.setup)
        bench.notes += state.setup_notes

    def _offer(self, early: bool) -> None:
        bench, site = self._bench, self._ground.shield.site
        answer = site.recall("setup")
        if answer is False or not (answer or self._confirm):
            looking = background(lacking, self._home, bench)  # Nothing hangs on it, so it need not hold up the start.
            bench.start(early=early)
            return self._do_without(result(looking, self._cancel))
        missing = lacking(self._home, bench)
        if missing and answer is None and self._confirm:
            question = (
                f"This project needs {listed(missing, 5)}, which the sandbox lacks. Fetch what it needs? The fetch has "
                "public network, and sees only manifests and lock files. The answer is kept for this workspace."
            )
            site.remember("setup", answer := result(background(self._confirm, question), self._cancel))
        if missing and answer:
            return self._start_seeded("auto", early)
        self._do_without(missing)
        return bench.start(early=early)

    def _do_without(self, missing: list[str]) -> None:
        if missing:
            lack = f"The sandbox lacks {listed(missing, 5)}, which the project declares."
            self._emit(
                Notice(f"{lack} --setup auto fetches what it needs, and --setup none ends this warning.", "warning")
            )
            self._state.setup_notes = [lack]

    def _start_seeded(self, text: str, early: bool) -> None:
        bench, job = self._bench, Job(self._home, self._bench, text, self._cancel)
        if job.is_empty:
            self._emit(Notice("--setup auto found nothing to fetch."))
            self._record(job, {}, [])
            return bench.start(early=early)
        key = self._cache.key(self._ground.workspace, job.user, job.image["Id"], bench.sandbox.spec.image, job.request)
        with self._cache.turn(key, self._emit, self._cancel):
            if found := self._find(key, job):
                entry = found
            else:
                with self._cache.draft(key) as owner, self._naming_undo():
                    entry = job.build(self._cache, owner)
        self._state.seed = SeedState(owner=entry.owner, overlay=entry.overlay)
        self._record(job, entry.env, entry.unfinished)
        self._respecify(entry.env, Seed(self._home.owner(entry.owner), entry.overlay))
        if self._state.container:  # What it has run in so far is rebuilt on the seed, from its checkpoints.
            self._state.container = "void"
        must_redo = found and (entry.unfinished or not entry.is_in(job.files))
        bench.start(early=early and not must_redo)
        if must_redo:
            self._record(job, entry.env, job.run_offline(bench.execute))
        return None

    def _find(self, key: str, job: Job) -> Entry | None:
        """The offline steps can be done again on top of their own results. A command may not be fit for that."""
        with closing(self._cache.find(key, job.fingerprint)) as entries:
            return next(
                (e for e in entries if not job.request.command or (e.is_in(job.files) and not e.unfinished)), None
            )

    def _resume(self, text: str, is_given: bool, early: bool) -> None:
        """Manifests that the agent has edited get no network unless the user asks anew."""
        bench, done = self._bench, self._state.setup or SetupState()
        is_due = done.command != text or self._seed_is_gone()
        job = Job(self._home, bench, text, self._cancel) if is_due or is_given else None
        if job and not job.is_empty and (is_due or job.fingerprint != done.fingerprint):
            self._start_seeded(text, early)
        else:
            bench.start(early=early)

    def _seed_is_gone(self) -> bool:
        seed = self._bench.sandbox.spec.seed
        if not seed:
            return False
        return not ((entry := self._cache.read(seed.owner)) and self._cache.is_whole(entry))

    def _record(self, job: Job, env: dict[str, str], unfinished: list[str]) -> None:
        self._state.setup = SetupState(command=job.text, fingerprint=job.fingerprint, env=env)
        has_run = ["The project's dependencies are installed."] if job.recipe.fetch else []
        self._state.setup_notes = has_run + unfinished

    def _respecify(self, env: dict[str, str], seed: Seed | None) -> None:
        sandbox = self._bench.sandbox
        sandbox.spec = replace(sandbox.spec, seed=seed, env=environment(self._bench, env))

    def _forget(self) -> None:
        """What was set up for one image does not fit another."""
        sandbox = self._bench.sandbox
        if sandbox.spec.seed and (entry := self._cache.read(sandbox.spec.seed.owner)):
            Volumes(sandbox.engine, sandbox.spec).discard(entry.volumes)
        self._state.seed, self._state.setup, self._state.setup_notes = None, None, []
        self._respecify({}, None)

    @contextmanager
    def _naming_undo(self) -> Iterator[None]:
        timeline = self._ground.timeline
        try:
            yield
        except SetupError as error:
            if not timeline.changes(timeline.checkpoints):
                raise
            undo = f"`astra undo {timeline.session.id}` takes back what the setup did to the workspace."
            raise SetupError(f"{error}\n{undo}") from None
