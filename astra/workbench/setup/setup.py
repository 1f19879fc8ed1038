"""Deciding whether a project's dependencies are due to be fetched, and having that done before the sandbox starts.

A setup never runs in a sandbox that the agent has used, which could have left anything there.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from astra.base.text import listed
from astra.base.threads import background, wait_for
from astra.cancel import Cancel
from astra.events import Notice
from astra.sandbox.spec import SessionIdentity, Spec
from astra.storage.sessions.state import CachedSetupState, SetupState
from astra.storage.trees.objects import EMPTY
from astra.workbench.container import SessionContainer
from astra.workbench.executor import Executor
from astra.workbench.parts import Parts
from astra.workbench.setup.builder import SetupBuilder
from astra.workbench.setup.cache import Cache, CachedSetup
from astra.workbench.setup.missing import missing_dependencies
from astra.workbench.setup.sandboxes import environment
from astra.workbench.setup.seeding import services_in_setup
from astra.workbench.setup.steps import SetupError
from astra.workbench.workspace.data import WorkspaceData


@dataclass(frozen=True)
class Prepared:
    spec: Spec
    """The spec for the session's own sandbox."""
    dependency_check: Future[None] | None = None
    """A check of what the project lacks, which is still under way. It adds to the session's setup notes."""
    remaining_steps: Callable[[Executor[SessionContainer]], None] | None = None
    """The steps that must run in the session's sandbox before the model is asked."""


class Setup:
    def __init__(self, parts: Parts, cancel: Cancel) -> None:
        self._parts, self._cancel, self._emit = parts, cancel, parts.emit
        self._workspace, self._state = parts.workspace, parts.workspace.session.state.sandbox
        self._cache, self._step = Cache(parts.home, parts.engine), parts.workspace.session.info.n_steps

    def prepare(self) -> Prepared:
        """Run the setup, take it from the cache, offer one, or do nothing, as the settings and the session require."""
        state, session_state, asked = self._state, self._workspace.session.state, self._parts.settings.setup
        is_given, session_state.setup_given = session_state.setup_given, False
        earlier, is_fresh = state.setup.command if state.setup else None, not state.container
        if state.had_another_image(self._parts.spec.image):
            self._forget_setup()
            is_fresh = True
        text = asked or earlier
        if asked == "none" or not (text or is_fresh):
            return Prepared(self._parts.spec)
        if not text:
            return self._offer_setup()
        return self._from_cache(text) if is_fresh else self._resume(text, is_given)

    def _offer_setup(self) -> Prepared:
        """With no `--setup`, ask the user whether to fetch what the project lacks, or else warn of it."""
        parts, workspace_data = self._parts, WorkspaceData(self._parts.home.folder, self._workspace.folder)
        answer = workspace_data.load("setup")
        if answer is False or not (answer or parts.confirm):  # Only a warning can follow, so the start need not wait.
            return Prepared(parts.spec, dependency_check=background(lambda: self._warn_of(missing_dependencies(parts))))
        missing = missing_dependencies(parts)
        if missing and answer is None and parts.confirm:
            question = (
                f"This project needs {listed(missing, 5)}, which the sandbox lacks. Fetch what it needs? The fetch has "
                "public network, and sees only manifests and lock files. The answer is kept for this workspace."
            )
            workspace_data.save("setup", answer := wait_for(background(parts.confirm, question), self._cancel))
        if missing and answer:
            return self._from_cache("auto")
        self._warn_of(missing)
        return Prepared(parts.spec)

    def _warn_of(self, missing: list[str]) -> None:
        if missing:
            lack = f"The sandbox lacks {listed(missing, 5)}, which the project declares."
            self._emit(
                Notice(f"{lack} --setup auto fetches what it needs, and --setup none ends this warning.", "warning")
            )
            self._state.setup_notes = [lack]

    def _from_cache(self, text: str) -> Prepared:
        """Start the session from the cached setup for `text`, which is built first if there is none."""
        spec, builder = self._parts.spec, SetupBuilder(self._parts, text, self._cancel)
        if builder.is_empty:
            self._emit(Notice("--setup auto found nothing to fetch."))
            self._record(builder, {}, [])
            return Prepared(spec)
        inputs = (spec.user, builder.image["Id"], spec.image, builder.request, *services_in_setup(self._state))
        key = self._cache.key(self._workspace.folder, *inputs)
        with self._cache.lock(key, self._emit, self._cancel):
            if found := self._find(key, builder):
                entry = found
                for sentence in entry.toolchains:
                    self._emit(Notice(sentence))
                for sentence in entry.skipped:
                    self._emit(Notice(f"{sentence} The cached setup is without it.", "warning"))
                self._workspace.install(entry.files or EMPTY)
            else:
                with self._cache.draft(key) as identity, self._suggesting_undo():
                    entry = builder.build(self._cache, identity)
        self._state.cached_setup = CachedSetupState(name=entry.name)
        self._record(builder, entry.env, entry.notes + entry.unfinished)
        if self._state.container:  # Its container is rebuilt from the checkpoints, on top of the cached setup.
            self._state.container = "void"
        spec = self._spec(entry.env, self._parts.home.identity(entry.name))
        if found and (entry.unfinished or not entry.has_edits_in(self._workspace.timeline)):

            def finish(executor: Executor[SessionContainer]) -> None:
                self._record(builder, entry.env, entry.notes + builder.run_offline(executor))

            return Prepared(spec, remaining_steps=finish)
        return Prepared(spec)

    def _find(self, key: str, builder: SetupBuilder) -> CachedSetup | None:
        """Find a cached setup. Offline steps can be repeated on their own results, but a user's command may not be."""
        timeline = self._workspace.timeline
        with closing(self._cache.find(key, builder.fingerprint)) as entries:
            return next(
                (e for e in entries if not builder.request.command or (e.has_edits_in(timeline) and not e.unfinished)),
                None,
            )

    def _resume(self, text: str, is_given: bool) -> Prepared:
        """Repeat the setup only if it has changed or is gone. The agent's edits to manifests count only if `is_given`.

        Otherwise the agent could get the network by editing a manifest. `is_given` means that the user passed `--setup`
        again.
        """
        previous = self._state.setup or SetupState()
        is_due = previous.command != text or self._cached_setup_is_gone()
        if not is_due and self._step < previous.step:
            self._install_again(previous)
        builder = SetupBuilder(self._parts, text, self._cancel) if is_due or is_given else None
        if builder and not builder.is_empty and (is_due or builder.fingerprint != previous.fingerprint):
            return self._from_cache(text)
        return Prepared(self._parts.spec)

    def _install_again(self, previous: SetupState) -> None:
        """Put the setup's files back, after a rewind or a fork has gone back to a step before the setup."""
        if (
            (cached_setup := self._parts.spec.cached_setup)
            and (entry := self._cache.read(cached_setup))
            and entry.files
        ):
            self._workspace.install(entry.files)
        previous.step = self._step

    def _cached_setup_is_gone(self) -> bool:
        cached_setup = self._parts.spec.cached_setup
        return bool(
            cached_setup and not ((entry := self._cache.read(cached_setup)) and self._cache.has_its_snapshot(entry))
        )

    def _record(self, builder: SetupBuilder, env: dict[str, str], notes: list[str]) -> None:
        self._state.setup = SetupState(command=builder.text, fingerprint=builder.fingerprint, env=env, step=self._step)
        has_run = ["The dependencies that the project declares are installed."] if builder.recipe.fetch else []
        self._state.setup_notes = has_run + notes

    def _spec(self, env: dict[str, str], cached_setup: SessionIdentity | None) -> Spec:
        return replace(self._parts.spec, cached_setup=cached_setup, env=environment(self._parts, env))

    def _forget_setup(self) -> None:
        """Drop the session's setup, which was made for another image."""
        if self._parts.spec.cached_setup:
            self._workspace.install(EMPTY)
        self._state.cached_setup, self._state.setup, self._state.setup_notes = None, None, []
        self._parts = replace(self._parts, spec=self._spec({}, None))

    @contextmanager
    def _suggesting_undo(self) -> Iterator[None]:
        """If a setup fails after it has changed the user's folder, add how to undo that to its error."""
        timeline = self._workspace.timeline
        try:
            yield
        except SetupError as error:
            if not (timeline.syncs_out and timeline.changes(timeline.checkpoints)):
                raise
            undo = f"`astra undo {timeline.session.id}` takes back what the setup did to the workspace."
            raise SetupError(f"{error}\n{undo}") from None
