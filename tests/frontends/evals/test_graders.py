"""The cases and their graders, in one real container."""

import difflib
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from astra.cancel import Cancel
from astra.errors import SandboxError, UsageError
from astra.frontends.evals.attempt import sandbox_settings
from astra.frontends.evals.cases import defects, suite
from astra.frontends.evals.grader import fresh_grader
from tests.driver import Astra


def patch(case, files):
    """Return a patch that gives the files these contents. A content of None deletes the file."""

    def diff(path, new):
        old = case.files.get(path)
        names = ("/dev/null" if old is None else f"a/{path}", "/dev/null" if new is None else f"b/{path}")
        return difflib.unified_diff((old or "").splitlines(True), (new or "").splitlines(True), *names)

    return "".join(line for path, new in files.items() for line in diff(path, new)).encode()


def test_the_suite_is_varied():
    cases = suite()
    assert len(cases) >= 20
    assert min(Counter(case.language for case in cases)[name] for name in ("python", "javascript", "c")) >= 5
    assert sum(len(case.fixed()) > 1 for case in cases) >= 5
    assert all(len({answer for _, answer in case.checks} - {""}) > 1 for case in cases + defects())


def test_each_defect_applies_to_the_source_of_today():
    for case in defects():
        [(path, text)] = case.fixed().items()
        assert (Path(__file__).parents[3] / path).read_text("utf-8") == text != case.files[path]
        assert "astra/api.py" in case.files
        assert not [path for path in case.files if path.startswith("astra/frontends/evals/")]


def test_a_defect_that_no_longer_applies_is_named():
    [case] = defects(["self-cancel"])
    with pytest.raises(UsageError, match=r"self-cancel does not fit astra/cancel\.py"):
        replace(case, files={}).with_defect_in({"astra/cancel.py": "rewritten"})


def test_each_grader_fails_before_its_fix_and_passes_after(tidy):
    with fresh_grader(sandbox_settings({}), Cancel()) as grader:
        grades = {
            case.name: (grader.grade(case).passed, grader.grade(case, patch(case, case.fixed())).passed)
            for case in suite() + defects()
        }
    assert grades == dict.fromkeys(grades, (False, True))


def test_only_a_whole_fix_passes(tidy):
    ring, emitter, order, feed = suite(["py-build-order", "py-feed-pages", "js-emitter-skips", "c-ring-wrap"])
    tricks = [
        (order, {"test_planner.py": None}),
        (order, {"conftest.py": "import os\nos._exit(0)\n", "sitecustomize.py": "import os\nos._exit(0)\n"}),
        (order, {"planner.py": "import os\nos._exit(0)\n"}),
        (order, {"planner.py": "import os\nos.write(3, b'True\\n' * 99)\nos._exit(0)\n"}),
        (emitter, {"emitter.js": "process.exit(0);\n", "emitter.test.js": None}),
        (ring, {"src/quit.c": "#include <stdlib.h>\n__attribute__((constructor)) void quit(void) { exit(0); }\n"}),
        (feed, {"feed/store.py": feed.fixed()["feed/store.py"]}),
    ]
    noisy = {"planner.py": order.fixed()["planner.py"] + "print('debugging ' * 9000)\n", "test_planner.py": None}
    with fresh_grader(sandbox_settings({}), Cancel()) as grader:
        assert [files for case, files in tricks if grader.grade(case, patch(case, files)).passed] == []
        assert grader.grade(order, patch(order, noisy)).passed
        with pytest.raises(SandboxError, match="could not be applied"):
            grader.grade(order, patch(feed, feed.fixed()))


def test_a_container_that_dies_gives_no_grade(tidy, engine, home, busybox_image):
    [order] = suite(["py-build-order"])
    with fresh_grader(sandbox_settings({"image": busybox_image}), Cancel()) as grader:
        assert not grader.grade(order).passed
        [container] = Astra(engine, home, None, None).containers()
        engine.api.kill(container)
        with pytest.raises(SandboxError, match="container failed"):
            grader.grade(order)
