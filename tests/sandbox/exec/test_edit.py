"""astra-edit, on the host with its own tools and with BusyBox. It has only the programs that approval lists."""

import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from astra.agent.approval.steps import EDITING_PROGRAMS, steps_of
from astra.sandbox.exec import helpers
from astra.sandbox.exec.scripts import script

pytestmark = [pytest.mark.skipif(not shutil.which("busybox"), reason="BusyBox is not installed."), pytest.mark.thorough]

PIECES = [
    *("a", "b", "0", "0.0", " ", "\t", "\n", "\n", "é", "\\", "\\n", "&", "%s", ".*[", "$(x)", "`", "'", '"', "-", "+"),
    *("\n=======\n", "\n<<<<<<< SEARCH\n", "\n>>>>>>> REPLACE\n", "\nEOF\n", "\nEé", "\x01", "\x7f", "\x1b", "\ufeff"),
]
texts = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


@pytest.fixture(scope="module", params=["sh", "bash", "busybox"])
def run(request, tmp_path_factory):
    folder, programs = tmp_path_factory.mktemp("edit"), tmp_path_factory.mktemp("bin")
    is_busybox = request.param == "busybox"
    for name in EDITING_PROGRAMS - {"astra-edit"}:
        (programs / name).symlink_to(shutil.which("busybox" if is_busybox else name))
    (programs / "sh").symlink_to(shutil.which(request.param))
    (programs / "astra-edit").write_text(script("astra-edit").replace("/bin/sh", f"{programs}/sh", 1))
    (programs / "astra-edit").chmod(0o755)

    def run(before, command, name="a file"):
        """Return the exit status, the output and the file's bytes. None stands for a file that does not exist."""
        file = folder / name
        file.unlink(missing_ok=True) if before is None else file.write_bytes(before)
        (programs / "action").write_bytes(command.encode())
        env = {"PATH": str(programs), "LANG": "C.UTF-8"}
        ran = subprocess.run([programs / "sh", programs / "action"], cwd=folder, env=env, capture_output=True)
        output = (ran.stdout + ran.stderr).decode(errors="replace")
        assert "not found" not in output
        return ran.returncode, output, file.read_bytes() if file.exists() else None

    run.folder = folder
    return run


def typed(body, option=""):
    return f"astra-edit {option} 'a file' <<'EOF'\n{body}EOF"


def overwrite(path, text):
    return helpers.edit(path, "", text).replace("astra-edit", "astra-edit --overwrite", 1)


def blocks(*edits):
    return typed(
        "".join(f"<<<<<<< SEARCH\n{old}\n=======\n{new and new + chr(10)}>>>>>>> REPLACE\n" for old, new in edits)
    )


@settings(max_examples=50)
@given(texts, texts.filter(bool), texts, texts, st.sampled_from([b"", b"\xff\x81"]), st.booleans(), st.booleans())
def test_an_edit_is_what_python_would_make_of_it(run, start, old, end, new, junk, replace_all, is_crlf):
    text = start + old + end + (old if replace_all else "")
    newline = "\r\n" if is_crlf and "\n" in text else "\n"
    before = text.replace("\n", newline).encode() + junk
    code, output, after = run(before, helpers.edit("a file", old, new, replace_all=replace_all))
    if replace_all or text.find(old) == text.rfind(old):
        assert (code, after) == (0, text.replace(old, new).replace("\n", newline).encode() + junk)
    else:
        assert (code, after) == (1, before)
        assert "matches at lines" in output


@settings(max_examples=20)
@given(texts, st.sampled_from(["", "\r", "\r\n"]), st.sampled_from([None, b"old\0"]))
def test_any_text_can_be_written(run, text, ending, before):
    assert run(before, overwrite("a file", text + ending))[::2] == (0, (text + ending).encode())


@pytest.mark.parametrize(
    ("before", "command", "after"),
    [
        (b"a\nb\nc\n", blocks(("b", "x\ny")), b"a\nx\ny\nc\n"),
        (b"a\nb", blocks(("b", "c")), b"a\nc"),
        (b"a\nb\nc\n", blocks(("b", "")), b"a\nc\n"),
        (b"a\r\nb\r\nc\r\n", blocks(("b", "")), b"a\r\nc\r\n"),
        (b"\xef\xbb\xbfa\nb\n", blocks(("a", "")), b"\xef\xbb\xbfb\n"),
        (b"a b\nc\n", blocks((" b", "")), b"a\nc\n"),
        (b"a\r\nb\r\nc\r\n", blocks(("a\nb", "x\ny")), b"x\r\ny\r\nc\r\n"),
        (b"a\r\nb\r\n", blocks(("a", "x\ny")), b"x\r\ny\r\nb\r\n"),
        (b"\xef\xbb\xbf\xff .*[\\n&\n\n", blocks((".*[\\n&", "\\1 & %s é")), b"\xef\xbb\xbf\xff \\1 & %s \xc3\xa9\n\n"),
        (b"a\nb\n", blocks(("a", "x"), ("x\nb", "y")), b"y\n"),
        (b"a\nb\nc\n", typed("-b\n"), b"a\nc\n"),
        (b"a\nb\nc\n", typed("-a\n+x\n-c\n+y\n"), b"x\nb\ny\n"),
        (b"a\r\nb\r\n", helpers.edit("a file", "a\r\nb", "a\nb"), b"a\nb\r\n"),
        (b"a\r\nb\r\nc\n", helpers.edit("a file", "a\nb", "x\ny"), b"x\r\ny\r\nc\n"),
    ],
)
def test_edits_exactly(run, before, command, after):
    code, output, text = run(before, command)
    assert (code, text) == (0, after)
    assert "+++ b/a file" in output


@pytest.mark.parametrize(
    ("before", "command", "hint"),
    [
        (b"x\ny\nx\n", blocks(("x", "z")), "matches at lines 1, 3"),
        (
            b"if a:\n\tgo()\n",
            blocks(("if a:\n    go()", "z")),
            "Only its whitespace differs from:\n1: if a:\n2: \tgo()",
        ),
        (b"x\none\ntwo\nthree\n", blocks(("won\ntwo\nthree", "z")), "differs at line 2:\n2: one\n3: two\n4: three"),
        (b"x\ny = compute(a, b)\n", blocks(("compute(a, c)", "z")), "2: y = compute(a, b)"),
        (b"a\nb\n", blocks(("a", "x"), ("nowhere", "y")), "edit 2 matches nothing"),
        (b"T\n=======\na\n", blocks(("T\n=======\na", "T\n=======\nb")), "put - before each old line"),
        (b"a\n", blocks(("a", "b\n>>>>>>> REPLACE\nc")), "put - before each old line"),
        (b"a\n", typed("-a\n b\n"), "neither - nor +"),
        (b"a\n", helpers.edit("a file", "", "x"), "--overwrite"),
        (None, blocks(("a", "x")), "does not exist"),
        (b"a\0b\n", blocks(("a", "x")), "binary"),
        (b"a\n", blocks(), "usage"),
        (None, helpers.edit("~/.profile", "", "x"), "Give an absolute path"),
    ],
)
def test_refuses_with_a_hint(run, before, command, hint):
    code, output, text = run(before, command)
    assert (code, text) == (1, before)
    assert hint in output


def test_creates_a_file_and_its_folders(run):
    name = "-new/it's $(x)/--all"
    assert run(None, helpers.edit(name, "", "x"), name) == (0, f"Created {name}.\n", b"x")
    assert run(None, blocks(("", "x")))[2] == b"x\n"
    assert run(None, typed("+x\n"))[2] == b"x\n"


def test_keeps_the_mode(run):
    (run.folder / "tool").touch(mode=0o750)
    assert run(b"a", helpers.edit("tool", "a", "b"), "tool")[2] == b"b"
    assert (run.folder / "tool").stat().st_mode & 0o777 == 0o750


def test_a_megabyte(run):
    old = "".join(f"line {number} of a rather long file\n" for number in range(32_000))
    new = old.replace("rather", "very")
    assert run(f"<{old}>".encode(), helpers.edit("a file", old, new))[::2] == (0, f"<{new}>".encode())
    assert run(old.encode(), helpers.edit("a file", "rather", "very", replace_all=True))[::2] == (0, new.encode())


def test_approval_knows_the_commands():
    assert steps_of(helpers.edit("a.py", "x\n", "y\n", replace_all=True))[0].write.path == "a.py"
    assert steps_of(overwrite("new/a.py", "x\n"))[0].write.path == "new/a.py"
