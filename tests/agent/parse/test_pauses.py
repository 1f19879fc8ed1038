import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.agent.parse.pauses import is_pause

PAUSES = [
    "Let me look at the tests.",
    "That fixed the import. Now, I\u2019ll run the suite",
    "The next file:",
    "Checking the logs...",
    "OK, let's try it:\n```bash\nmake\n```",
    "I will:\n- read it\n\nFirst I need to find it.",
    "**Should I delete it?**\r\n",
    "There are two ways. Which do you prefer?\n\n1. SQLite\n2. Postgres",
    "Please confirm that I may drop the table.",
    "Let me know which one you want.",
    "\u8981\u7ee7\u7eed\u5417\uff1f",
]
REPORTS = [
    "Done.",
    "Why did it fail? The cache was stale. I fixed that.",
    "I fixed it. Let me know if you need more.",
    "I'll leave the docs as they are.",
    "Changes:\n- parser.py\n- the pattern is now a?",
    "To try it, run:\n```bash\nmake\n```",
    '{"goal": "Why?", "steps": []}',
    "",
]


@pytest.mark.parametrize("text", [*PAUSES, *REPORTS])
def test_a_pause_is_told_from_a_report(text):
    assert is_pause(text) == (text in PAUSES)


@given(st.sampled_from(PAUSES), st.text("ab .:?-\n"))
def test_only_the_ending_counts(pause, more):
    assert not is_pause(f"{pause}\n{more}\nAll tests pass.")
