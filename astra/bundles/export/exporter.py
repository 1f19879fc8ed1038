"""Writing a session out for someone else: as a bundle that they can replay, or as a page that they can read."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from astra.base.text import listed
from astra.bundles.export import page
from astra.bundles.export.environment import Origin
from astra.bundles.export.files import Shareable
from astra.bundles.export.secrets import Secrets
from astra.bundles.export.steps import Chapter, chapters, dependency_changes
from astra.bundles.format import archive, fetched
from astra.bundles.format.compare import changed_files, fingerprints
from astra.bundles.format.fetched import Fetched
from astra.bundles.format.manifest import Environment, Manifest
from astra.bundles.format.noise import Period
from astra.cancel import Cancel
from astra.errors import StorageError, UsageError
from astra.events import Emit, Notice
from astra.models import keys
from astra.sandbox.engine.client import Engine
from astra.sandbox.exec.packages import requested
from astra.settings import Settings
from astra.storage.trees.changes import Change
from astra.storage.trees.objects import Entry
from astra.storage.trees.patch import patch_each
from astra.storage.trees.tar import write_tar
from astra.workbench.assemble import RunContext
from astra.workbench.history.outputs import OutputFile
from astra.workbench.history.timeline import ContainerDelta
from astra.workbench.home import Home
from astra.workbench.workspace import migration

_DIFF_BYTES = 1 << 20


@dataclass(frozen=True)
class Written:
    size: int
    steps: int
    untracked: list[str]
    left_out: list[str]


class Export:
    """`variables` are `--env` entries, which tell it values to keep out."""

    def __init__(self, home: Home, name: str, variables: list[str], emit: Emit) -> None:
        self._home, self._emit = home, emit
        self.timeline = timeline = home.recorded(name, emit)
        self._session, self._workspace = timeline.session, Path(timeline.session.header.workspace or "")
        timeline.until(None)
        self._settings = Settings.load(self._workspace, {"env": variables}, self._session.header.options)
        names, given = self._session.state.variables, self._settings.variables()
        passed = self._session.header.options.get("env", [])
        values = {name: os.environ[name] for name in passed if name in os.environ} | given
        self._unknown = [name for name in names if name not in values]
        self._secrets = Secrets(values | _keys())
        self._chapters = chapters(timeline, self._settings)
        self._files = Shareable(timeline, home.identity(self._session.id).folder, self._chapters, self._secrets, emit)
        self._strike_out_secrets()

    def bundle(self, path: Path, with_image: bool, cancel: Cancel) -> Written:
        output, home = OutputFile(path, self._workspace), self._home
        with ExitStack() as stack:
            owner = stack.enter_context(home.throwaway()).id
            context = RunContext(home, stack.enter_context(closing(Engine())), self._emit)
            origin = Origin(context, self.timeline, self._settings, owner)
            environment = origin.describe(cancel)
            downloads = self._fetched(origin, environment) if with_image else {}
            manifest, files = self._manifest(environment, downloads)
            parts = [
                part
                for number, found in downloads.items()
                for part in fetched.parts(home.trees, owner, number, found, environment.uid)
            ]
            try:
                if with_image:
                    environment.image.included, image_parts = origin.image_parts(stack)
                    parts += image_parts
                    self._warn_of_unknown_values("what setup and installs wrote")
                members = [
                    (archive.MANIFEST, [manifest.to_json()]),
                    (archive.FILES, write_tar(home.trees, self._files.tree(owner, files), mtime=0)),
                    *((name, self._secrets.guarded(name, pieces)) for name, pieces in parts),
                ]
                spool = stack.enter_context(tempfile.TemporaryFile(dir=home.folder))
                archive.write(spool, ((name, _heeding(cancel, pieces)) for name, pieces in members))
            except OSError as error:
                raise StorageError(f"Cannot write in {home.folder}: {error.strerror}. Free some space.") from error
            spool.seek(0)
            output.write(iter(partial(spool.read, 1 << 20), b""))
            for secret, name in self._files.holding_secrets.items():
                self._emit(Notice(f"{secret} is left out, as it holds the value of {name}.", "warning"))
            return Written(
                spool.tell(), sum(bool(s.action) for s in manifest.steps), manifest.untracked, self._files.left_out()
            )

    def page(self, path: Path) -> None:
        redact, info = self._secrets.redactor(), self._session.info
        sections = [
            page.Section(chapter.step, [*map(redact, chapter.requests)], redact(chapter.prose), redact(diff))
            for chapter, diff in zip(self._chapters, self._diffs(), strict=True)
        ]
        shown = info.model_copy(update={"submission": redact(info.submission or "")})
        text = page.render(redact(self._session.header.title or ""), self._session.header.created, shown, sections)
        OutputFile(path, self._workspace).write([text.encode()])
        self._warn_of_unknown_values("the diffs")

    def _manifest(self, environment: Environment, downloads: dict[int, Fetched]) -> tuple[Manifest, dict[str, Entry]]:
        header, shareable, plain = self._session.header, self._files, self._secrets.redactor(env_files=False)
        began = shareable.began or datetime.fromisoformat(header.created).timestamp()
        period = Period(began, self._home.sessions.updated().get(header.id, began))
        if is_thinned := bool(header.state.thinned_until):
            self._emit(Notice("The session's middle checkpoints were dropped, so files are not compared.", "warning"))
        files = {f"start/{path}": entry for path, entry in (shareable.start | shareable.blanks()).items()}
        users = [*shareable.start.items()]
        for chapter in self._chapters:
            step, edits = chapter.step, shareable.taken(chapter.edits)
            users += edits.items()
            files |= {f"edits/{step.number}/{path}": entry for path, entry in edits.items()}
            step.edits_delete = shareable.deleted(chapter.edits)
            if step.number in downloads or (step.skipped and not self._unknown):
                made = {change.path: change.after for change in chapter.changes}
                files |= {f"made/{step.number}/{path}": entry for path, entry in shareable.taken(made).items()}
                step.made_deletes = shareable.deleted(made)
            if not is_thinned:
                shown = changed_files(change for change in chapter.changes if shareable.shows(change.path))
                step.files = fingerprints(self._home.trees, shown, period)
                step.unseen = shareable.unseen(chapter.changes)
        environment.installs = any(_installed(chapter) for chapter in self._chapters)
        environment.services = [*map(plain, environment.services)]
        environment.setup = environment.setup and plain(environment.setup)
        return Manifest(
            recorded_by="0.1" if migration.began_in_0_1(self.timeline) else "",
            title=self._secrets.redactor()(header.title or ""),
            began=period.began,
            ended=period.ended,
            environment=environment,
            repositories=[captured.repository for captured in shareable.repositories],
            untracked=shareable.untracked(users),
            steps=[chapter.step for chapter in self._chapters],
        ), files

    def _fetched(self, origin: Origin, environment: Environment) -> dict[int, Fetched]:
        """By step: what came from the network."""
        found = {0: origin.after_setup()} if environment.setup else {}
        for chapter in self._chapters:
            action = chapter.step.action
            fetches = (environment.hosts or environment.public) and action and fetched.is_fetch(action.command)
            if _installed(chapter) or (fetches and not chapter.step.skipped):
                delta = next((saved.delta for saved in chapter.checkpoints if saved.delta), ContainerDelta(base=""))
                files = dependency_changes(self.timeline, chapter.checkpoints)
                found[chapter.step.number] = None if self._session.state.thinned_until else Fetched(delta, files)
        if lost := [str(number) for number, step in found.items() if not step or step.delta.lost]:
            self._emit(Notice(f"What step {listed(lost)} fetched is not on record, so it needs a network.", "warning"))
        return {number: step for number, step in found.items() if step and not step.delta.lost}

    def _strike_out_secrets(self) -> None:
        """A command keeps what it shares with a `.env` file, or it could not run again."""
        redact, plain = self._secrets.redactor(), self._secrets.redactor(env_files=False)
        for step in (chapter.step for chapter in self._chapters):
            for action in filter(None, (step.action, *step.checks)):
                action.command, action.output = plain(action.command), redact(action.output)

    def _diffs(self) -> Iterator[str]:
        """By chapter."""
        shown = [[change for change in chapter.changes if self._files.shows(change.path)] for chapter in self._chapters]
        small = [[change for change in changes if not _is_large(change)] for changes in shown]
        for changes, patch in zip(shown, patch_each(self._home.trees, small), strict=True):
            notes = (f"diff --git a/{c.path} b/{c.path}\nToo large to show.\n" for c in changes if _is_large(c))
            yield patch.decode(errors="replace") + "".join(notes)

    def _warn_of_unknown_values(self, place: str) -> None:
        if self._unknown:
            remedy = "Give them to `astra export` with --env, and it looks for them."
            self._emit(
                Notice(
                    f"The values of {listed(self._unknown)} were never stored, and could be in {place}. {remedy}",
                    "warning",
                )
            )


def _is_large(change: Change) -> bool:
    return any(entry and entry.size > _DIFF_BYTES for entry in (change.before, change.after))


def _installed(chapter: Chapter) -> bool:
    action = chapter.step.action
    return bool(action and action.returncode != -1 and requested(action.command) is not None)


def _keys() -> dict[str, str]:
    found = {name: value for name, value in os.environ.items() if name.endswith(("_API_KEY", "_AUTH_TOKEN"))}
    for number, address in enumerate(keys.addresses(), 1):
        with suppress(UsageError):  # A locked keychain.
            found[f"stored key {number}"] = keys.load(address) or ""
    return found


def _heeding(cancel: Cancel, pieces: Iterable[bytes]) -> Iterator[bytes]:
    for piece in pieces:
        cancel.check()
        yield piece
