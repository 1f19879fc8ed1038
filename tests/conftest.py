import os
import signal
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

from astra.errors import SandboxError
from astra.sandbox.engine import images
from astra.sandbox.engine.client import Engine
from tests import images as test_images
from tests.driver import Astra, clean_up
from tests.fake_container import fake_containers, fake_workbench, folder  # noqa: F401
from tests.fork_server import ForkServer

# A suite that is started in the background or by nohup ignores these, and so would the programs that the tests signal.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

pytest.register_assert_rewrite("tests.bundles.commands")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_TOOL_HOMES = {
    name: os.environ.get(name) or str(Path.home() / path)
    for name, path in (("DOCKER_CONFIG", ".docker"), ("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv"))
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "engine" in item.fixturenames:
            item.add_marker("thorough")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Each test has a home of its own, and none of the developer's keys, settings or keychain."""
    for name in os.environ:
        if name.startswith(("ASTRA_", "AWS_", "AZURE_", "CLOUD", "GOOGLE_")) or name.endswith(
            ("_API_KEY", "_BASE_URL")
        ):
            monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("ASTRA_HOME", str(home))
    if runtime := os.environ.get("TEST_RUNTIME"):
        monkeypatch.setenv("ASTRA_RUNTIME", runtime)
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(home / "gcloud"))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    return home


@pytest.fixture(autouse=True)
def user_home(request, tmp_path_factory, monkeypatch):
    """Each test has a HOME without the developer's skills. A slow one keeps theirs, for its package mirrors."""
    if not request.node.get_closest_marker("slow"):
        for name, path in _TOOL_HOMES.items():
            monkeypatch.setenv(name, path)
        monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("user")))
    return Path.home()


@pytest.fixture(scope="session")
def engine():
    try:
        engine = Engine()
    except SandboxError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    yield engine
    engine.close()


@pytest.fixture(scope="session")
def image(engine):
    """astra's default image."""
    with test_images.once():
        images.ensure(engine, None, lambda _: None)
    return images.default_name()


@pytest.fixture(scope="session")
def busybox_image(engine, image):
    with test_images.once():
        return test_images.busybox(engine, image)


@pytest.fixture(scope="session")
def fork_server():
    with closing(ForkServer()) as server:
        yield server


@pytest.fixture
def astra(engine, home, tmp_path, busybox_image, fork_server):
    """The command, on BusyBox unless a run is given `image=image`."""
    (tmp_path / "workspace").mkdir()
    yield Astra(engine, home, tmp_path / "workspace", busybox_image, fork_server)
    clean_up(engine, home)
