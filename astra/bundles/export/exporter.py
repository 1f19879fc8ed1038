"""Exports a session for someone else, as a bundle that they can replay or as a page that they can read."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from astra.base.text import listed
from astra.bundles.export import page
from astra.bundles.export.environment import SessionEnvironment
from astra.bundles.export.files import ShareableFiles
from astra.bundles.export.own_skills import withhold_own_skills
from astra.bundles.export.secrets import Secrets, api_keys
from astra.bundles.export.steps import ExportedStep, dependency_changes, read_steps
from astra.bundles.format import archive, fetched
from astra.bundles.format.compare import changed_files, fingerprints
from astra.bundles.format.fetched import Fetched
from astra.bundles.format.manifest import Environment, Manifest
from astra.bundles.format.noise import TimeSpan
from astra.cancel import Cancel
from astra.errors import StorageError
from astra.events import Emit, Notice
from astra.sandbox.engine.client import Engine
from astra.sandbox.exec.packages import requested
from astra.settings import Settings
from astra.storage.trees.changes import Change
from astra.storage.trees.objects import Entry
from astra.storage.trees.patch import patch_each
from astra.storage.trees.tar import write_tar
from astra.workbench.assemble import RunContext
from astra.workbench.history.outputs import OutputFile
from astra.workbench.home import Home
from astra.workbench.workspace import migration

_DIFF_BYTES = 1 << 20


@dataclass(frozen=True)
class BundleSummary:
    """What a bundle holds and what was left out of it, to show to the user."""

    size: int
    steps: int
    untracked: list[str]
    left_out: list[str]


class Export:
    """Exports the session `name`. `variables` are `--env` entries, whose values are kept out of the export."""

    def __init__(self, home: Home, name: str, variables: list[str], emit: Emit) -> None:
        self._home, self._emit = home, emit
        self.timeline = timeline = home.recorded(name, emit)
        self._session, self._workspace = timeline.session, Path(timeline.session.header.workspace or "")
        timeline.until(None)
        stored = self._session.header.options
        stored = stored | {"image": stored.get("image") or self._session.state.sandbox.declared_image}
        self._settings = Settings.load(self._workspace, {"env": variables}, stored)
        names, given = self._session.state.variables, self._settings.variables()
        passed = self._session.header.options.get("env", [])
        values = {name: os.environ[name] for name in passed if name in os.environ} | given
        self._unknown_variables = [name for name in names if name not in values]
        self._secrets = Secrets(values | api_keys())
        self._steps = read_steps(timeline, self._settings)
        self._files = ShareableFiles(timeline, home.identity(self._session.id).folder, self._steps, self._secrets, emit)
        for content in self._files.env_files():
            self._secrets.add_env_file(content)
        self._redact_actions()
        withhold_own_skills(self._steps, emit)

    def bundle(self, path: Path, with_image: bool, cancel: Cancel) -> BundleSummary:
        output, home = OutputFile(path, self._workspace), self._home
        with ExitStack() as stack:
            owner = stack.enter_context(home.throwaway()).id
            context = RunContext(home, stack.enter_context(closing(Engine())), self._emit)
            source = SessionEnvironment(context, self.timeline, self._settings, owner)
            environment = source.describe(cancel)
            downloads = self._fetched(source, environment) if with_image else {}
            start = self._files.select(self._files.start)
            manifest, files = self._build_manifest(environment, start, downloads)
            parts = [
                part
                for number, found in downloads.items()
                for part in fetched.parts(home.trees, owner, number, found, environment.uid)
            ]
            try:
                if with_image:
                    environment.image.included, image_parts = source.save_image(stack)
                    parts += image_parts
                    self._warn_of_unknown_values("what setup and installs wrote")
                members = [
                    (archive.MANIFEST, [manifest.to_json()]),
                    (archive.FILES, write_tar(home.trees, self._files.store_tree(owner, files), mtime=0)),
                    *((name, self._secrets.refuse_if_found(name, pieces)) for name, pieces in parts),
                ]
                spool = stack.enter_context(tempfile.TemporaryFile(dir=home.folder))
                archive.write(spool, ((name, _cancellable(cancel, pieces)) for name, pieces in members))
            except OSError as error:
                raise StorageError(f"Cannot write in {home.folder}: {error.strerror}. Free some space.") from error
            spool.seek(0)
            output.write(iter(partial(spool.read, 1 << 20), b""))
            for file, name in self._files.holding_secrets.items():
                self._emit(Notice(f"{file} is left out, as it holds the value of {name}.", "warning"))
            return BundleSummary(
                spool.tell(),
                sum(bool(s.action) for s in manifest.steps),
                manifest.untracked,
                self._files.left_out(start),
            )

    def page(self, path: Path) -> None:
        redact, info = self._secrets.redactor(), self._session.info
        sections = [
            page.Section(exported.step, [*map(redact, exported.requests)], redact(exported.prose), redact(diff))
            for exported, diff in zip(self._steps, self._diffs(), strict=True)
        ]
        shown = info.model_copy(update={"submission": redact(info.submission or "")})
        text = page.render(redact(self._session.header.title or ""), self._session.header.created, shown, sections)
        OutputFile(path, self._workspace).write([text.encode()])
        self._warn_of_unknown_values("the diffs")

    def _build_manifest(
        self, environment: Environment, start: dict[str, Entry], downloads: dict[int, Fetched]
    ) -> tuple[Manifest, dict[str, Entry]]:
        """Fill in the steps' file lists and the environment. Returns the manifest, and the entries of `files.tar`."""
        header, shareable, redact_input = self._session.header, self._files, self._secrets.redactor(env_files=False)
        began = shareable.began or datetime.fromisoformat(header.created).timestamp()
        span = TimeSpan(began, self._home.sessions.updated().get(header.id, began), header.state.time_zone)
        if is_thinned := bool(header.state.thinned_until):
            self._emit(Notice("The session's middle checkpoints were dropped, so files are not compared.", "warning"))
        files = {f"start/{path}": entry for path, entry in (start | shareable.placeholders(start)).items()}
        user_files = [*start.items()]
        for exported in self._steps:
            step, edits = exported.step, shareable.select(exported.edits)
            user_files += edits.items()
            files |= {f"edits/{step.number}/{path}": entry for path, entry in edits.items()}
            step.edits_delete = shareable.deleted(exported.edits)
            if step.number in downloads or not (step.is_whole or self._unknown_variables):
                made = {change.path: change.after for change in exported.changes}
                files |= {f"made/{step.number}/{path}": entry for path, entry in shareable.select(made).items()}
                step.made_deletes = shareable.deleted(made)
            if not is_thinned:
                shown = changed_files(change for change in exported.changes if shareable.may_share(change.path))
                step.files = fingerprints(self._home.trees, shown, span)
                step.unseen = shareable.unseen(exported.changes)
        environment.installs = any(_is_install(exported) for exported in self._steps)
        environment.services = [*map(redact_input, environment.services)]
        environment.setup = environment.setup and redact_input(environment.setup)
        return Manifest(
            recorded_by="0.1" if migration.began_in_0_1(self.timeline) else "",
            title=self._secrets.redactor()(header.title or ""),
            began=span.began,
            ended=span.ended,
            environment=environment,
            repositories=[captured.repository for captured in shareable.repositories],
            untracked=shareable.untracked(user_files),
            steps=[exported.step for exported in self._steps],
        ), files

    def _fetched(self, source: SessionEnvironment, environment: Environment) -> dict[int, Fetched]:
        """Collect what each step fetched from the network, by step number. Set-up is step 0."""
        found = {0: source.after_setup()} if environment.setup else {}
        for exported in self._steps:
            ran = [action.command for action, skipped in exported.step.actions if not skipped]
            if _is_install(exported) or ((environment.hosts or environment.public) and any(map(fetched.is_fetch, ran))):
                deltas = [saved.delta for saved in exported.checkpoints if saved.delta][: len(ran)]
                files = dependency_changes(self.timeline, exported.checkpoints)
                found[exported.step.number] = None if self._session.state.thinned_until else Fetched(deltas, files)
        if lost := [str(number) for number, step in found.items() if not step or step.is_lost]:
            self._emit(Notice(f"What step {listed(lost)} fetched is not on record, so it needs a network.", "warning"))
        return {number: step for number, step in found.items() if step and not step.is_lost}

    def _redact_actions(self) -> None:
        """Redact each command and output. A command keeps values from `.env` files, or it could not run again."""
        redact, redact_input = self._secrets.redactor(), self._secrets.redactor(env_files=False)
        for step in (exported.step for exported in self._steps):
            for action in (*(action for action, _ in step.actions), *step.checks):
                action.command, action.output = redact_input(action.command), redact(action.output)

    def _diffs(self) -> Iterator[str]:
        """Yield each step's diff as text, with a note in place of each large file."""
        shown = [
            [change for change in exported.changes if self._files.may_share(change.path)] for exported in self._steps
        ]
        small = [[change for change in changes if not _is_large(change)] for changes in shown]
        for changes, patch in zip(shown, patch_each(self._home.trees, small), strict=True):
            notes = (f"diff --git a/{c.path} b/{c.path}\nToo large to show.\n" for c in changes if _is_large(c))
            yield patch.decode(errors="replace") + "".join(notes)

    def _warn_of_unknown_values(self, place: str) -> None:
        if self._unknown_variables:
            remedy = "Give them to `astra export` with --env, and it looks for them."
            problem = f"The values of {listed(self._unknown_variables)} were never stored, and could be in {place}."
            self._emit(Notice(f"{problem} {remedy}", "warning"))


def _is_large(change: Change) -> bool:
    return any(entry and entry.size > _DIFF_BYTES for entry in (change.before, change.after))


def _is_install(exported: ExportedStep) -> bool:
    return any(action.returncode != -1 and requested(action.command) is not None for action, _ in exported.step.actions)


def _cancellable(cancel: Cancel, pieces: Iterable[bytes]) -> Iterator[bytes]:
    for piece in pieces:
        cancel.check()
        yield piece
