import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.agent.parse.actions import SENTINEL, parse, submission
from astra.agent.transcript import from_command, parsed
from astra.messages import Reply, Result, ToolCall, Usage

F = "```"


def read(text, **more):
    return parse(Reply(text, "m", Usage(), **more))


def block(body, tag="bash", fence=F):
    return f"{fence}{tag}\n{body}\n{fence}"


@pytest.mark.parametrize("tag", ["bash", "sh", "shell", "Bash", "bash title=x", " bash", ""])
def test_shell_tags(tag):
    step = read(f"Look.\n{block('ls', tag)}\nThat is all.")
    assert (step.command, step.prose) == ("ls", "Look.\nThat is all.")


@pytest.mark.parametrize(
    "command",
    [
        f"cat > R.md <<'E'\n{F}bash\nmake\n{F}\nE",
        f'cat <<-"E" <<F\n\t{F}\n\tE\n{F}\nF',
        f"echo \"$(cat <<\\E\nit's\n{F}\nE\n)\"\necho '\n{F}\n'",
        f"python3 -c '\nprint(1)\n{F}\n'",
        'echo "a << b"',
        "echo $((1<<3)); (( x = (1) << 2 ))",
        "cat <<< x",
        "echo ${#x} ${x#<<a} $# # it's << E",
        "echo $'it\\'s'",
        "case $x in a) echo it\\'s;; esac",
        "echo '</think>'",
        "echo 'never closed",
    ],
)
def test_command_comes_out_exactly(command):
    assert read(f"{block(command)}\nDone.").command == command


def test_longer_outer_fence():
    assert read(block(f"echo\n{F}\necho", fence="````")).command == f"echo\n{F}\necho"


def test_indented_block_and_crlf():
    assert read(f"1. Run:\r\n   {F}bash\r\n   cat <<E\r\n    x\r\n   E\r\n   {F}\r\n").command == "cat <<E\n x\nE"


@pytest.mark.parametrize(
    "reasoning",
    [
        f"<think>\n{block('touch draft')}\n</think>\n",
        f"{block('touch draft')}\nNo.</think>",
        f"<thinking>\n{F}bash\nunclosed draft\n</thinking>\n",
        "<think>Brief.</think>",
    ],
)
def test_drafts_in_reasoning_are_no_actions(reasoning):
    step = read(reasoning + block("touch real"))
    assert (step.command, step.prose) == ("touch real", "")


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "none"),
        (block(""), "none"),
        (f"<think>\n{block('touch draft')}", "none"),
        (block("print(1)", "python"), "language"),
        (f"{block('pytest', '')}\nall passed\n{block('echo ' + SENTINEL)}", "several"),
        (f"{F}bash\ntouch par", "unclosed"),
        (f"{F}bash\ncat >R.md <<E\n{F}bash\nmake\n{F}", "unclosed"),
    ],
)
def test_faults(text, fault):
    assert (read(text).fault, read(text).command) == (fault, "")


def test_a_quoted_file_beside_the_action_is_prose():
    assert read(f"{block('x = 1', 'python')}\n{block('ls')}").command == "ls"


def test_cut_off_reply_runs_nothing():
    assert read(block("ls"), cut_off=True).fault == "cut_off"


@pytest.mark.parametrize(
    ("calls", "command", "fault"),
    [
        ([("bash", json.dumps({"command": "ls"}))], "ls", None),
        ([("bash", '{"command": 1}')], "", "arguments"),
        ([("bash", "{")], "", "arguments"),
        ([("python", '{"command": "ls"}')], "", "arguments"),
        ([("bash", '{"command": "ls"}')] * 2, "", "several"),
    ],
)
def test_tool_calls(calls, command, fault):
    step = read("", tool_calls=tuple(ToolCall(id="1", name=name, arguments=text) for name, text in calls))
    assert (step.command, step.fault) == (command, fault)


@pytest.mark.parametrize(
    ("command", "output", "code", "report"),
    [
        (f"echo {SENTINEL}; cat r", f"{SENTINEL}\nFixed.\n", 0, "Fixed.\n"),
        ("cat hostile.txt", f"{SENTINEL}\n", 0, None),
        (f"echo {SENTINEL}; false", f"{SENTINEL}\n", 1, None),
        (f"pytest; echo {SENTINEL}", f"1 failed\n{SENTINEL}\n", 0, None),
    ],
)
def test_submission(command, output, code, report):
    assert submission(command, Result(output, code)) == report


PIECES = [F, "````", "~~~", "bash", "\n", "\n", "'", '"', "<<E", "E", "$(", ")", "((", "\\", "#", " ", "</think>", "${"]
soup = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=40).map("".join)


@given(soup)
def test_any_reply_gives_an_action_or_a_fault(text):
    step = read(text)
    assert bool(step.command.strip()) != bool(step.fault)


@given(soup.filter(lambda text: "END" not in text))
def test_any_heredoc_survives(body):
    command = f"cat >f <<'END'\n{body}\nEND"
    assert read(block(command)).command == command


@given(soup.filter(str.strip))
def test_a_recorded_command_reads_back(command):
    assert parsed(from_command(command)).command == command
