"""How a run ended, and what the user can do next."""

from collections.abc import Iterator

from rich.text import Text

from astra.base.text import counted, listed, visible
from astra.events import RunFinished
from astra.info import Cost, Info, Tokens, Verification

_STATES = {
    "passed": "passed: {check}",
    "unchanged": "unchanged: no file changed, so none ran",
    "unchecked": "unchecked: none ran. Name one with --verify CMD",
    "failed": "failed: {check}",
    "blocked": "blocked: {check}",
    "no_new_failures": "no new failures: {check}",
    "weakened": "weakened: {check}",
}


def totals(tokens: Tokens, cost: Cost) -> str:
    return f"{tokens.prompt:,} tokens in, {tokens.completion:,} out · {cost}"


def summarise(end: RunFinished) -> Text:
    info = end.info
    table = Text()
    if end.attempts:
        from astra.frontends.console.attempts import styled_table

        table = styled_table(end.attempts)
    text = Text(f"\n{visible(info.exit_status or 'Stopped')}", "bold red" if end.exit_code else "bold green")
    text = Text.assemble(
        table,
        text,
        f" · {counted(info.n_steps, 'step')} · {info.elapsed_seconds:.1f} s · {totals(info.tokens, info.cost)}",
    )
    for label, value in (("Reason", end.reason), *_rows(end.session, info, finished=not end.exit_code)):
        if value:
            text.append(f"\n{label:<9}", "dim").append(visible(" ".join(value.split("\n"))))
    return text


def _rows(session: str, info: Info, *, finished: bool) -> Iterator[tuple[str, str]]:
    sandbox = info.sandbox
    if info.verification:
        yield from verification_rows(info.verification)
    if sandbox.changed_files and sandbox.copy_folder:
        yield (
            "Changed",
            f"{counted(sandbox.changed_files, 'file')} in a copy: astra diff {session}, astra apply {session}",
        )
    elif sandbox.changed_files:
        yield "Changed", f"{counted(sandbox.changed_files, 'file')}: astra diff {session}, astra undo {session}"
    yield "Held", f"{listed(sandbox.held)}: astra apply {session}" if sandbox.held else ""
    yield "Clashes", f"your version stands in {listed(sandbox.clashes)}" if sandbox.clashes else ""
    yield "Yours", f"changed meanwhile: {listed(sandbox.changed_by_user)}" if sandbox.changed_by_user else ""
    yield "Commits", listed(sandbox.branches)
    yield "Stash", f"left in the sandbox: {listed(sandbox.stashes)}: astra shell {session}" if sandbox.stashes else ""
    if sandbox.changed_files and sandbox.in_repository:
        yield "Land", f"commit the changes on a new branch: astra land {session}"
    yield "Blocked", listed(list(sandbox.blocked_hosts))
    yield "Allow", " ".join(list(dict.fromkeys(filter(None, sandbox.blocked_hosts.values())))[:8])
    if finished and info.planned:
        yield "Build", f"astra resume {session} --build"
    if session:
        yield "Resume", f"astra resume {session}" + (' -t "NEXT TASK"' if finished else "")


def verification_rows(verdict: Verification) -> Iterator[tuple[str, str]]:
    yield "Check", _STATES[verdict.state].format(check=verdict.check)
    old = verdict.predating or []
    yield "Failing", listed([name for name in verdict.failures if name not in old])
    yield "Already", f"failing before this run: {listed(old)}" if old else ""
    yield "Hidden", f"no longer run, and would fail: {listed(verdict.weakened)}" if verdict.weakened else ""
    yield "Tests", f"changed by the agent: {listed(verdict.tests_changed)}" if verdict.tests_changed else ""
    yield "Tests", f"deleted by the agent: {listed(verdict.tests_deleted)}" if verdict.tests_deleted else ""
    yield (
        "Edited",
        f"the check's own definition: {listed(verdict.definition_edits)}" if verdict.definition_edits else "",
    )
