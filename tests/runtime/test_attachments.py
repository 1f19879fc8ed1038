import os

import pytest

from astra.errors import UsageError
from astra.runtime.attachments import MAX_IMAGES, attach, mentioned
from tests.sandbox.exec.test_images import png


@pytest.fixture
def workspace(tmp_path):
    (folder := tmp_path / "workspace").mkdir()
    for path in (folder / "a.png", folder / "my shot.PNG", tmp_path / "outside.png"):
        path.write_bytes(png(3, 2))
    return folder


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("See a.png, then @a.png.", ["a.png"]),
        ("It's wrong (@a.png) and it's @\"my shot.PNG\"", ["a.png", "my shot.PNG"]),
        ("{root}/workspace/my\\ shot.PNG why?", ["my shot.PNG"]),
        ("'{root}/outside.png' and `a.png`", ["outside.png", "a.png"]),
        ("Make b.png from a.png.bak or https://example.org/a.png \0.png", []),
    ],
)
def test_paths_in_a_message(workspace, line, names):
    assert [image.name for image in mentioned(line.format(root=workspace.parent), workspace, [].append)] == names


def test_a_link_in_the_workspace_is_not_followed(workspace):
    (workspace / "logo.png").symlink_to("../outside.png")
    (workspace / "up").symlink_to("..")
    (workspace.parent / "alias").symlink_to("workspace")
    notices = []
    assert mentioned(f"logo.png up/outside.png {workspace.parent}/alias/logo.png", workspace, notices.append) == []
    assert [notice.level for notice in notices] == ["warning"] * 3


def test_the_kind_is_told_by_content_and_a_large_screenshot_fits(workspace):
    (workspace / "shot.jpg").write_bytes(png(2880, 1800))
    assert attach([workspace / "shot.jpg"], workspace)[0].media_type == "image/png"


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["missing.png"], "No such file"),
        (["text.png"], "not a PNG"),
        (["pipe.png"], "Not a regular file"),
        (["."], "Not a regular file"),
        (["a.png"] * (MAX_IMAGES + 1), "at most"),
    ],
)
def test_what_cannot_be_attached_is_refused_with_its_cause(workspace, names, cause):
    (workspace / "text.png").write_text("words")
    os.mkfifo(workspace / "pipe.png")
    with pytest.raises(UsageError, match=cause):
        attach([workspace / name for name in names], workspace)


def test_images_that_would_fill_a_request_together_are_refused(workspace):
    paths, notices = [workspace / f"{n}.png" for n in range(4)], []
    for path in paths:
        path.write_bytes(png(1, 1) + bytes(2_900_000))
    with pytest.raises(UsageError, match="Attach fewer"):
        attach(paths, workspace)
    assert len(mentioned("0.png 1.png 2.png 3.png a.png", workspace, notices.append)) == 4
    assert [notice.level == "warning" for notice in notices] == [False, False, False, True, False]
