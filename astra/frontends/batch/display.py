"""Prints a batch's progress on standard error: a line per finished task and, on a terminal, the running tasks."""

import time
from collections import Counter
from collections.abc import Collection
from datetime import timedelta
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from astra.base.text import counted, visible
from astra.frontends.batch.results import ResultLine
from astra.runtime.ledger import LedgerTotals


class BatchDisplay:
    def __init__(self, total: int, skipped: int, cap: float, *, quiet: bool) -> None:
        self._console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._total, self._skipped, self._done, self._cap, self._quiet = total, skipped, skipped, cap, quiet
        self._began, self._drawn_at = time.monotonic(), 0.0
        self._warned: set[str] = set()

    def __enter__(self) -> Self:
        if self._skipped and not self._quiet:
            self._print(f"Skipping {counted(self._skipped, 'task')} that finished before.", "dim")
        if self._console.is_terminal and not self._quiet:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def task_ended(self, result: ResultLine) -> None:
        self._done += 1
        for warning in result.warnings:
            self._warn(warning)
        if result.exit_code or not self._quiet:
            facts = [result.status, counted(result.steps, "step"), f"{result.seconds:.1f} s"]
            facts += [f"${result.cost:.4f}" if result.cost else "", result.reason]
            count = f"[{self._done:>{len(str(self._total))}}/{self._total}]"
            self._print(f"{count} {result.id}: {' · '.join(filter(None, facts))}", "red" if result.exit_code else "")

    def update(self, running: list[str], totals: LedgerTotals) -> None:
        if self._cap and totals.unpriced:
            self._warn("The model's price is unknown, so --max-cost cannot be enforced.")
        if self._live.is_started and time.monotonic() > self._drawn_at + 0.2:
            self._drawn_at = time.monotonic()
            self._live.update(Group(*self._rows(running, totals), self._footer(totals)), refresh=True)

    def print_summary(self, results: Collection[ResultLine], totals: LedgerTotals) -> None:
        self._live.stop()
        tally = [f"{count} {status}" for status, count in Counter(result.status for result in results).most_common()]
        tally += [f"{self._total - len(results)} not started"] if len(results) < self._total else []
        self._print(f"{', '.join(tally)} · {self._totals_text(totals)}", "bold")
        if unfinished := self._total - sum(result.finished for result in results):
            cause = "The cost limit was reached. " if totals.budget_exhausted else ""
            self._print(
                f"{cause}Run the same command again for the {counted(unfinished, 'unfinished task')}.", "yellow"
            )

    def _rows(self, running: list[str], totals: LedgerTotals) -> list[Text]:
        max_rows = max(1, self._console.height // 2)
        states = {task: f"step {totals.steps[task]}" if task in totals.steps else "starting" for task in running}
        rows = [f"  {state:<9} {_one_line(task)}" for task, state in list(states.items())[:max_rows]]
        rows += [f"  and {len(running) - max_rows} more"] if len(running) > max_rows else []
        rows += [f"  Rate limited: all wait for {totals.paused_for:.0f} s"] if totals.paused_for else []
        rows += ["  Stopping"] if totals.halted else []
        return [Text(row, "dim", no_wrap=True, overflow="ellipsis") for row in rows]

    def _footer(self, totals: LedgerTotals) -> Table:
        footer = Table.grid(padding=(0, 1))
        bar = ProgressBar(self._total, self._done, width=24)
        footer.add_row(bar, Text(f"{self._done}/{self._total} · {self._totals_text(totals)}"))
        return footer

    def _totals_text(self, totals: LedgerTotals) -> str:
        seconds = time.monotonic() - self._began
        cost = "cost unknown" if totals.unpriced and not totals.spent else f"${totals.spent:.2f}"
        rate = f"{(self._done - self._skipped) * 60 / seconds:.1f} a minute"
        return f"{timedelta(seconds=round(seconds))} · {rate} · {cost}" + (f" of ${self._cap:g}" if self._cap else "")

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._print(f"! {text}", "yellow")

    def _print(self, text: str, style: str) -> None:
        self._console.print(Text(_one_line(text), style))


def _one_line(text: str) -> str:
    return visible(text.replace("\n", " "))
