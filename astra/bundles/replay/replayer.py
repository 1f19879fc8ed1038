"""Runs a bundle again, on a private copy of its files and in a session of its own."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from astra.base.text import size
from astra.bundles.format import archive, fetched, packages
from astra.bundles.format.archive import Bundle
from astra.bundles.format.manifest import BadBundleError
from astra.bundles.replay.consent import NO_PERMISSIONS, Consent
from astra.bundles.replay.files import BundleFiles
from astra.bundles.replay.image import differences, obtain_image
from astra.bundles.replay.report import ReplayReport, StepOutcome
from astra.bundles.replay.steps import StepRunner
from astra.cancel import Cancel
from astra.events import Emit
from astra.runtime.launch import Launch
from astra.runtime.manual import manual_session
from astra.sandbox.engine import transfer
from astra.sandbox.engine.client import Engine
from astra.settings import Settings
from astra.storage.sessions.session import Session
from astra.storage.sessions.state import SetupState
from astra.workbench.home import Home
from astra.workbench.housekeeping import loaded_images, remove_session
from astra.workbench.setup.steps import SetupError


def replay(
    path: Path, consent: Consent, keep: bool, emit: Emit, on_outcome: Callable[[StepOutcome], object], cancel: Cancel
) -> ReplayReport:
    report = ReplayReport()
    with ExitStack() as stack:
        bundle = stack.enter_context(archive.opened(path))
        environment = bundle.manifest.environment
        settings = consent.negotiate(environment, report.environment)
        if (total := sum(map(bundle.size, bundle.names))) > settings.disk:
            raise BadBundleError(f"it unpacks to {size(total)}", f"Raise --disk from {size(settings.disk)}.")
        home, engine = stack.enter_context(Home()), stack.enter_context(closing(Engine()))
        session = home.sessions.new(None)
        stack.enter_context(home.sessions.claim(session.id))
        image_stack = stack.enter_context(ExitStack())  # The image is removed after the session that uses it.
        stack.callback(lambda: None if report.session else _discard_session(home, engine, session))
        workspace = home.folder / "replays" / session.id
        session.header.workspace, session.state.scratch = str(workspace), True
        session.state.time_zone = environment.time_zone
        session.save()
        files = BundleFiles(bundle, home.trees, session.id)
        files.lay_out(workspace, settings.user)
        if bundle.manifest.is_from_0_1 and environment.read_only:  # Its output has a read-only mount's errors.
            settings = settings.model_copy(update={"mount": True})
            files.make_mount_points(workspace)
        users_images = transfer.known(engine) - loaded_images(home) if keep else set()
        image = image_stack.enter_context(obtain_image(engine, bundle, consent, emit, cancel, keep=keep))
        report.environment[:0] = differences(bundle, image, engine)
        if keep:
            session.state.scratch = False
            if image["Id"] not in users_images and environment.image.included and "image" not in consent.flags:
                session.state.loaded_image = image["Id"]

        def add_outcome(outcome: StepOutcome) -> None:
            report.steps.append(outcome)
            on_outcome(outcome)

        launch = Launch(home, session, workspace, settings.model_copy(update={"image": image["Id"]}), {}, emit)
        try:
            found = _run_steps(bundle, files, launch, consent, add_outcome, cancel)
        except SetupError as error:
            add_outcome(
                StepOutcome(0, "setup", settings.setup or "", "different", [str(error).partition("\n`astra undo")[0]])
            )
            return report
        if environment.packages is not None:
            report.packages = packages.differences(environment.packages, found)
        if keep:
            report.session = _keep_session(home, session, launch.settings)
    return report


def _run_steps(
    bundle: Bundle,
    files: BundleFiles,
    launch: Launch,
    consent: Consent,
    add_outcome: Callable[[StepOutcome], None],
    cancel: Cancel,
) -> dict[str, str]:
    """Run the set-up and every step. Returns the packages that are installed at the end."""
    manifest, settings = bundle.manifest, launch.settings
    first = next((step for step in manifest.steps if not step.number), None)
    if restored := first if settings.setup == "none" and fetched.has(bundle, 0) else None:
        launch.session.state.sandbox.setup = SetupState(env=manifest.environment.setup_env)
        launch = replace(launch, settings=settings.model_copy(update={"service": []}))
    max_timeout = settings.timeout if "timeout" in consent.flags else settings.long_timeout
    online = bool(consent.hosts or settings.allow_host or settings.network == "public")
    allows_host = consent.allows_host if consent.hosts else None
    with manual_session(launch, f"Replay: {manifest.title[:200]}", cancel, allows_host) as manual:
        runner = StepRunner(bundle, files, manual, settings, max_timeout, online, cancel)
        if restored:
            add_outcome(runner.restore_setup(restored))
        elif settings.setup not in (None, "none"):
            add_outcome(StepOutcome(0, "setup", settings.setup or "", "same"))
        for step in manifest.steps:
            for outcome in runner.run(step) if step.number else ():
                add_outcome(outcome)
        return packages.installed(manual.workbench, cancel)


def _discard_session(home: Home, engine: Engine, session: Session) -> None:
    remove_session(home, engine, session.id)
    if cached_setup := session.state.sandbox.cached_setup:  # The workspace that it was cached for is gone.
        remove_session(home, engine, cached_setup.name)


def _keep_session(home: Home, session: Session, settings: Settings) -> str:
    session.header.options = settings.to_store() | NO_PERMISSIONS  # The consent was for the replay alone.
    session.save()
    home.sessions.write_file(session)
    return session.id
