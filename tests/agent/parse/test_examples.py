import pytest

from astra.agent.parse.examples import shows_only_examples
from astra.agent.parse.pauses import has_question


def block(body="npm start", tag="bash"):
    return f"\n\n```{tag}\n{body}\n```\n"


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"I added the page. {words}{block()}"
            for words in (
                *("To run it yourself:", "You can start the server with:", "Run it with:", "For example:", "Try it:"),
                *("To use the new flag:", "To see the page, run:", "If you want to check:", "Call it like this:"),
            )
        ),
        f"Done.\n\n## How to run{block()}",
        f"**Usage:**{block()}",
        f"First the packages:{block('npm ci')}Then you can start it:{block()}",
        f"It is ready.{block()}Then open http://localhost:3000.",
        f"The layout is:{block('src/', '')}Most of it is in src.",
        f"A session:{block('$ ls')}",
    ],
)
def test_examples(text):
    assert shows_only_examples(text)


@pytest.mark.parametrize(
    "text",
    [
        "There is no block, as you can see.",
        block(),
        block(tag=""),
        *(
            f"{words}{block()}"
            for words in (
                *("Next step.", "Now run the tests:", "To find the cause:", "Let me run it with the flag you want:"),
                *(
                    "You can be sure soon. I'll check.",
                    "To run the tests, I need to install them:",
                    "Looking at your code.",
                ),
            )
        ),
        f"Let me look.{block('ls')}This will list the files.",
        f"You can read the report:{block('echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT')}",
    ],
)
def test_actions(text):
    assert not shows_only_examples(text)


def test_a_question_may_stand_anywhere_but_in_a_block():
    assert has_question("1. **Which database?** I would take SQLite.\n2. Nothing else.")
    assert not has_question(f"It matches this.{block('grep a?')}")
