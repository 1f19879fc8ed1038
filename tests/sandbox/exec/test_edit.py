"""astra-edit, in plain containers: it must need nothing of astra's."""

import shlex

import pytest
from testcontainers.core.container import DockerContainer

from astra.sandbox.exec.scripts import script


@pytest.fixture(scope="module", params=["image", "busybox_image"])
def edit(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("edit")
    (folder / "astra-edit").write_text(script("astra-edit"))
    container = DockerContainer(request.getfixturevalue(request.param), command="sleep 600", network_mode="none")
    with container.with_volume_mapping(str(folder), "/w", "rw"):

        def run(before, *edits):
            (folder / "a file").write_bytes(before)
            blocks = "".join(
                f"<<<<<<< SEARCH\n{old}\n=======\n{new and new + chr(10)}>>>>>>> REPLACE\n" for old, new in edits
            )
            code, output = container.exec(
                ["sh", "-c", f"cd /w; printf %s {shlex.quote(blocks)} | sh astra-edit 'a file'"]
            )
            return code, output.decode(errors="replace"), (folder / "a file").read_bytes()

        yield run


@pytest.mark.parametrize(
    ("before", "edits", "after"),
    [
        (b"a\nb\nc\n", [("b", "x\ny")], b"a\nx\ny\nc\n"),
        (b"a\nb", [("b", "c")], b"a\nc"),
        (b"a\nb\nc\n", [("b", "")], b"a\nc\n"),
        (b"a\r\nb\r\nc\r\n", [("a\nb", "x\ny")], b"x\r\ny\r\nc\r\n"),
        (b"a\r\nb\r\n", [("a", "x\ny")], b"x\r\ny\r\nb\r\n"),
        (b"\xef\xbb\xbf\xff .*[\\n&\n\n", [(".*[\\n&", "\\1 & %s é")], b"\xef\xbb\xbf\xff \\1 & %s \xc3\xa9\n\n"),
        (b"a\nb\n", [("a", "x"), ("x\nb", "y")], b"y\n"),
    ],
)
def test_edits_exactly(edit, before, edits, after):
    code, output, text = edit(before, *edits)
    assert (code, text) == (0, after)
    assert "+++ b/a file" in output


@pytest.mark.parametrize(
    ("before", "edits", "hint"),
    [
        (b"x\ny\nx\n", [("x", "z")], "matches at lines 1, 3"),
        (b"if a:\n\tgo()\n", [("if a:\n    go()", "z")], "Only its whitespace differs from:\n1: if a:\n2: \tgo()"),
        (b"a\nb\n", [("a", "x"), ("nowhere", "y")], "edit 2 matches nothing"),
        (b"a\0b\n", [("a", "x")], "binary"),
        (b"a\n", [], "usage"),
    ],
)
def test_refuses_with_a_hint(edit, before, edits, hint):
    code, output, text = edit(before, *edits)
    assert (code, text) == (1, before)
    assert hint in output
