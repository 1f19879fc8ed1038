import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.agent.parse.actions import SENTINEL, Parsed, parse, submission
from astra.agent.transcript import from_command, parsed
from astra.messages import Reply, Result, ToolCall, Usage

F = "```"


def read(text, protocol="text", **more):
    return parse(Reply(text, "m", Usage(), **more), protocol)


def command_in(text):
    (action,) = read(text).actions
    return action.command


def block(body, tag="bash", fence=F):
    return f"{fence}{tag}\n{body}\n{fence}"


@pytest.mark.parametrize("tag", ["bash", "sh", "shell", "Bash", "bash title=x", " bash", ""])
def test_shell_tags(tag):
    step = read(f"Look.\n{block('ls', tag)}\nThat is all.")
    assert (step.actions[0].command, step.prose) == ("ls", "Look.\nThat is all.")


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
    assert command_in(f"{block(command)}\nDone.") == command


def test_longer_outer_fence():
    assert command_in(block(f"echo\n{F}\necho", fence="````")) == f"echo\n{F}\necho"


def test_indented_block_and_crlf():
    assert command_in(f"1. Run:\r\n   {F}bash\r\n   cat <<E\r\n    x\r\n   E\r\n   {F}\r\n") == "cat <<E\n x\nE"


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
    assert (step.actions[0].command, step.prose) == ("touch real", "")


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "empty"),
        (block(""), "none"),
        (f"<think>\n{block('touch draft')}", "empty"),
        (block("print(1)", "python"), "language"),
        (f"{block('pytest', '')}\nall passed\n{block('echo ' + SENTINEL)}", "several"),
        (f"{F}bash\ntouch par", "unclosed"),
        (f"{F}bash\ncat >R.md <<E\n{F}bash\nmake\n{F}", "unclosed"),
    ],
)
def test_faults(text, fault):
    assert (read(text).fault, read(text).actions) == (fault, ())


def test_a_quoted_file_beside_the_action_is_prose():
    assert command_in(f"{block('x = 1', 'python')}\n{block('ls')}") == "ls"


def test_cut_off_reply_runs_nothing():
    assert read(block("ls"), cut_off=True).fault == "cut_off"


@pytest.mark.parametrize(
    ("first_line", "seconds"),
    [("# timeout: 300", 300), ("#Timeout=2.5s", 2.5), ("# timeout: soon", None), ("ls", None)],
)
def test_a_block_can_ask_for_time(first_line, seconds):
    assert read(block(f"{first_line}\nmake")).actions[0].timeout == seconds


def test_calls_keep_their_order_and_ids():
    calls = tuple(ToolCall(id=name, name="bash", arguments=f'{{"command": "{name}"}}') for name in ("ls", "pwd"))
    step = read(block("an example"), "tools", tool_calls=calls)
    assert [(action.id, action.command) for action in step.actions] == [("ls", "ls"), ("pwd", "pwd")]


@pytest.mark.parametrize(
    "report",
    [
        "Done.",
        f"To run it:\n{block('make')}",
        f"{block('a')}\n{block('b')}\n{F}unclosed",
        'The parser now reads `<tool_call>{"name": "bash", "arguments": {}}`.',
        f"It prints:\n{block('<tool_call>{}</tool_call>', 'xml')}\nThat is all.",
    ],
)
def test_with_tools_a_reply_without_a_call_is_a_report(report):
    assert read(report, "tools") == Parsed(report)


@pytest.mark.parametrize("protocol", ["text", "tools"])
@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>\n{"name": "run", "arguments": {"command": "ls"}}\n</tool_call>',
        "Let me look.\n<function=bash>\n<parameter=command>ls</parameter>\n</function>",
        '[TOOL_CALLS]bash[ARGS]{"command": "ls"}',
        '{"name": "bash", "parameters": {"command": "ls"}}',
        block('{\n  "name": "edit",\n  "arguments": {}\n}', "json"),
        '[bash(command="ls")]',
        '<|channel|>commentary to=functions.bash <|message|>{"command": "ls"}',
        "<\uff5ctool\u2581calls\u2581begin\uff5c>bash",
    ],
)
def test_a_call_written_as_text_is_no_report(text, protocol):
    assert read(text, protocol).fault == "call_as_text"


def test_with_tools_the_sentinel_still_submits():
    assert read(block(f"echo {SENTINEL}"), "tools").actions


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
    assert any(action.command.strip() for action in step.actions) != bool(step.fault)


@given(soup.filter(lambda text: "END" not in text))
def test_any_heredoc_survives(body):
    command = f"cat >f <<'END'\n{body}\nEND"
    assert command_in(block(command)) == command


@given(soup.filter(str.strip))
def test_a_recorded_command_reads_back(command):
    assert parsed(from_command(command)).actions[0].command == command
