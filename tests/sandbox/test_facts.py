import os

import pytest

from astra.sandbox import facts
from tests.sandboxes import STRANGER, running

pytestmark = pytest.mark.thorough


@pytest.mark.parametrize("owner", sorted({STRANGER, os.getuid()}))
def test_what_is_known_of_the_default_image_beforehand_is_true(engine, tmp_path, image, owner):
    with running(engine, tmp_path, image, owner=owner) as box:
        assert not list(tmp_path.glob("cache/images/*.json")), "The facts were read from the container."
        assert box.sandbox.facts == box.sandbox.running.read_facts()
        taken = box("grep -v ^astra /etc/passwd | cut -d: -f3").output.split()
        assert set(map(int, taken)) <= {0, *facts._DEBIANS_UIDS}


def test_another_image_is_asked_once(engine, tmp_path, busybox_image):
    with running(engine, tmp_path, busybox_image) as box:
        assert "python3" not in box.sandbox.facts.tools
        cache = facts.FactsCache(box.spec, box.sandbox.provisioned, box.sandbox.running.user)
        assert cache.read() == box.sandbox.running.read_facts()
