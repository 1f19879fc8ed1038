import re
import threading
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.base.callbacks import discard
from astra.base.redaction import Redactor
from astra.sandbox.exec.output import MAX_SAVED_BYTES, Output
from astra.sandbox.exec.plain_text import PlainText

UP, DOWN, ERASE = "\x1b[A", "\x1b[B", "\x1b[2K"


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=20).map("".join)


def kept(text, step=1 << 16, limit=1000, show=discard, secrets=None, save=None, prepare=bytes):
    output, data = Output(limit, show, Redactor(secrets), save), text.encode()
    for start in range(0, len(data), step):
        output.feed(prepare(data[start : start + step]))
    return output.finish()


@pytest.mark.parametrize(
    ("written", "result"),
    [
        ("\r1%\r50%\r100%\ndone\n", "100%\ndone\n"),
        ("1%\r50%\r100%\r\n", "100%\r\n"),
        ("1%\r50%\r", "1%\r50%\r"),
        ("1%\r50%\r   \rwarning\n\r99%\r   \r\n", "warning\n99%\n"),
        ("Building\r\x1b[Kerror\n", "error\n"),
        ("env: python\r: not found\n", "env: python\r: not found\n"),
        ("keep\na 1\nb 1\n\x1b[2Aa 2\nb 2\n\x1b[2Fa 3\nb 3\nend", "keep\na 3\nb 3\nend"),
        (f"keep\na 1\nb 1\n{ERASE}{UP}{ERASE}{UP}{ERASE}\x1b[Gdone\n", "keep\ndone\n"),
        ("keep\na 1\nb 1\n" + f"\x1b[2A{ERASE}\ra 2\r\x1b[2B" * 3 + "end\n", "keep\na 2\nb 1\nend\n"),
        (f"keep\na\nb\n{UP}{UP}\x1b[Jc\n", "keep\nc\n"),
        ("\x1b[31mred\x1b[0m\n", "\x1b[31mred\x1b[0m\n"),
    ],
)
def test_only_the_last_frame_is_kept(written, result):
    assert kept(written) == result


@given(made_of("a", "é", " ", "\t", "\n", "\r\n", "\r\r\n", "\x1b[1m"), st.integers(1, 9))
def test_text_without_redraws_is_unchanged(text, step):
    assert kept(text, step) == text


@given(made_of("a", "b", " ", "\n", "\r", "\r\n", UP, DOWN, ERASE, "\x1b[J", "\x1b[12F", "\x1b"), st.integers(1, 9))
def test_frames_do_not_depend_on_how_they_arrive_and_the_user_sees_them_all(text, step):
    shown = []
    assert kept(text, step, show=shown.append) == kept(text)
    assert "".join(shown) == text


@given(st.lists(st.lists(st.text("ab%", min_size=1, max_size=5), min_size=1, max_size=5), max_size=5))
def test_each_line_keeps_its_last_frame(lines):
    written = "".join("".join(f"\r{frame}" for frame in frames) + "\n" for frames in lines)
    assert kept(written) == "".join(f"{frames[-1]}\n" for frames in lines)


@given(st.lists(st.text("aé", max_size=30), min_size=21, max_size=40).map("\n".join), st.integers(1, 50))
def test_the_named_lines_are_those_that_were_cut(lines, step):
    text, saved = lines + ".", []
    result = kept(text, step, limit=20, save=lambda data: saved.append(data) or "/file")
    first, last = re.search(r"in lines? (\d+)(?: to (\d+))?\..* /file ", result).groups()
    numbers = [text.count("\n", 0, at) + 1 for at in range(10, len(text) - 10)]
    assert (int(first), int(last or first), saved) == (numbers[0], numbers[-1], [text.encode()])


def test_what_is_saved_is_bounded_and_redacted():
    saved = []
    text = "hush-hush-1 hush-\x1b[Khush-1\n" + "x" * (MAX_SAVED_BYTES + 9)
    result = kept(text, secrets={"KEY": "hush-hush-1"}, save=lambda data: saved.append(data) or "/file")
    assert saved[0].startswith(b"[redacted KEY] [redacted KEY]\n")
    assert len(saved[0]) == MAX_SAVED_BYTES
    assert "first 4.0 MB, up to line 2" in result


def test_a_flood_is_shown_to_its_end_while_the_action_is_silent():
    shown, has_ended = [], threading.Event()

    def show(text):
        shown.append(text)
        if text.endswith("the end\n"):
            has_ended.set()

    output, line = Output(100, show, Redactor()), "é" * 50 + "\n"
    for _ in range(200):
        output.feed(line.encode() * 1000)
    output.feed(b"the end\n")
    assert has_ended.wait(30)
    output.finish()
    text = "".join(shown)
    assert text.startswith(line * 20_000)
    assert re.search(rf"\n\[\.\.\. [\d.]+ [kM]?B of output not shown \.\.\.\]\n{line}", text)
    assert (len(text) < 3_000_000, text.count("the end"), "\ufffd" in text) == (True, 1, False)


@pytest.mark.parametrize("piece", [b"x" * 50_000, b"\r" * 50_000, b"\r" + b"x" * 50_000, b"x" * 999 + b"\n\n\x1b[A"])
def test_memory_is_bounded(piece):
    output = Output(100, discard, Redactor())
    tracemalloc.start()
    try:
        for _ in range(3_000_000 // len(piece)):
            output.feed(piece)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


@given(
    made_of(
        "a", "é", "\r\n", "\x1b[1;31m", "\x1b[?2004h", "\x1b]0;title\x07", "\x1b]8;;x\x1b\\", "\x1b(B", "\x1b=", "\a"
    ),
    st.integers(1, 9),
)
def test_a_terminal_gives_plain_text(text, step):
    expected = "".join(re.findall("(?<!\x1b)[aé\n]", text))
    assert kept(text, step, prepare=PlainText().feed) == expected


def test_a_terminal_obeys_backspaces():
    assert kept("abé\b \b\b \bc\r\n", prepare=PlainText().feed) == "ac\n"
