import pytest

from tests.sandbox.network.servers import serving
from tests.workbench.setup.registries import Registry


@pytest.fixture
def registry(astra, tmp_path):
    """The user's package mirror."""
    (tmp_path / "registry").mkdir()
    with serving(folder=tmp_path / "registry") as server:
        registry = Registry(server, tmp_path / "registry")
        astra.env |= registry.env
        yield registry
