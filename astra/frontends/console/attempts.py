"""The table of a run's attempts."""

from collections.abc import Sequence

from rich.text import Text

from astra.base.text import counted, visible
from astra.info import AttemptInfo


def table_lines(attempts: Sequence[AttemptInfo]) -> list[str]:
    """Return a line of headings, and then one for each attempt. A column that would say nothing is left out."""
    has_one_model = len({each.model for each in attempts}) == 1
    columns = {
        "#": [f"{each.number}{'*' if each.won else ''}" for each in attempts],
        "Session": [each.session for each in attempts],
        "Model": ["" if has_one_model else visible(" ".join(each.model.split())) for each in attempts],
        "Verdict": [each.verdict.replace("_", " ") for each in attempts],
        "New tests": [f"{each.new_tests_passed} of {each.new_tests}" if each.new_tests else "" for each in attempts],
        "Size": [_size(each) for each in attempts],
        "In tests": [counted(each.test_lines, "line") if each.test_lines else "" for each in attempts],
        "Cost": [str(each.cost).removeprefix("cost ") for each in attempts],
        "Time": [f"{each.seconds:.0f} s" for each in attempts],
    }
    shown = [[heading, *(cell or "-" for cell in cells)] for heading, cells in columns.items() if any(cells)]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in shown]
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]


def legend(attempts: Sequence[AttemptInfo]) -> str:
    winner = "* won. The others" if any(each.won for each in attempts) else "The attempts"
    return f"{winner} stay as sessions: astra diff ID, astra apply ID"


def styled_table(attempts: Sequence[AttemptInfo]) -> Text:
    headings, *lines = table_lines(attempts)
    rows = [(f"{line}\n", "bold" if each.won else "") for each, line in zip(attempts, lines, strict=True)]
    return Text.assemble((f"\n{headings}\n", "dim"), *rows, (f"{legend(attempts)}\n", "dim"))


def _size(attempt: AttemptInfo) -> str:
    return f"{counted(attempt.files, 'file')} +{attempt.added} -{attempt.removed}" if attempt.files else "no change"
