import pytest

from tests.engines import second_engine  # noqa: F401


@pytest.fixture
def bundle(tmp_path):
    return tmp_path / "bug.astra"
