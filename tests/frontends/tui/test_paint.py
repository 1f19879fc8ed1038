import pytest

from astra.frontends.tui import paint
from astra.sandbox.exec import helpers

MARKED = "astra-edit a <<'EOF'\n<<<<<<< SEARCH\n+ old\n=======\n- new\n>>>>>>> REPLACE\nEOF"


@pytest.mark.parametrize(
    ("command", "red", "green"),
    [(helpers.edit("a", "old\n=======", "- new"), "-old\n-=======\n", "+- new\n"), (MARKED, "+ old\n", "- new\n")],
)
def test_both_forms_of_an_edit_are_coloured_like_a_diff(command, red, green):
    text = paint.command(command)
    for colour, wanted in (("red", red), ("green", green)):
        assert "".join(command[span.start : span.end] for span in text.spans if span.style == colour) == wanted
    assert text.plain == command
