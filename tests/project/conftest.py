import pytest


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return (tmp_path / "workspace").resolve()
