import pytest

from tests.frontends.batch.support import Batch, instance_image


@pytest.fixture
def batch(astra):
    return Batch(astra)


@pytest.fixture(scope="module")
def testbed(engine, busybox_image, tmp_path_factory):
    """Give the name of an image like a SWE-bench instance's, and a folder with the same repository."""
    repository = tmp_path_factory.mktemp("testbed")
    files = {
        ".gitattributes": b"*.txt diff=python\n",
        "greeting.txt": b"helo\n",
        "setup.cfg": b"",
        "old.txt": b"caf\xe9\n",
        ".gitignore": b"*.log\n",
    }
    for name, data in files.items():
        (repository / name).write_bytes(data)
    with instance_image(engine, busybox_image, repository) as name:
        yield name, repository
