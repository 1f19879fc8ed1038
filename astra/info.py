"""A session's outcome and running totals: the `info` of an `astra-1` file."""

from typing import Literal

from astra.messages import Record, Reply, Usage


class Tokens(Record):
    prompt: int = 0
    completion: int = 0
    total: int = 0
    last_context: int = 0
    cached: int = 0


class Cost(Record):
    usd: float | None = None
    source: Literal["reported", "estimated", "mixed"] | None = None
    reported_usd: float | None = 0
    estimated_usd: float | None = 0
    unpriced_calls: int = 0

    def __str__(self) -> str:
        if self.source is None or self.usd is None:
            return "cost unknown"
        amount = f"${self.usd:.{2 if self.usd >= 1 else 4}f}"
        return ("" if self.source == "reported" else "~") + amount + (" or more" if self.unpriced_calls else "")


class Verification(Record):
    state: Literal["passed", "unchanged", "unchecked", "failed", "blocked", "no_new_failures", "weakened"]
    check: str | None = None
    detail: str | None = None
    repairs: int = 0
    failures: list[str] = []
    predating: list[str] | None = None
    """The failures that were there before the run. None if that is unknown."""
    weakened: list[str] = []
    """The tests that the agent removed, skipped or deselected, and that would fail."""
    tests_changed: list[str] = []
    tests_deleted: list[str] = []
    definition_edits: list[str] = []


class SandboxInfo(Record):
    image: str | None = None
    changed_files: int = 0
    changed_by_user: list[str] = []
    """Paths that changed in the user's folder during the run. Diff and undo leave those changes alone."""
    held: list[str] = []
    """The agent's changes that wait in the session for `astra apply`."""
    clashes: list[str] = []
    """Paths that both sides changed, so that the agent's version was set aside."""
    branches: list[str] = []
    stashes: list[str] = []
    """The git stashes that were left in the sandbox."""
    in_repository: bool = False
    """The workspace is in a git repository, so `astra land` can commit the changes."""
    blocked_hosts: dict[str, str | None] = {}
    """Each with the flag that would allow it."""
    copy_folder: str | None = None


class AttemptInfo(Record):
    """How one of several attempts at a request went."""

    number: int
    session: str = ""
    """This is empty if the attempt could not start."""
    model: str = ""
    verdict: str = ""
    """The state of its check, or its exit status if it did not get as far as a verdict."""
    exit_code: int = 0
    reason: str = ""
    won: bool = False
    files: int = 0
    added: int = 0
    removed: int = 0
    test_lines: int = 0
    """How many of the added and removed lines are those of tests."""
    new_tests: int | None = None
    """How many tests all the attempts added. This and `new_tests_passed` are None unless it was run against all."""
    new_tests_passed: int | None = None
    cost: Cost = Cost()
    seconds: float = 0


class Info(Record):
    mode: Literal["autonomous", "interactive"] = "autonomous"
    task: str | None = None
    exit_status: str | None = None
    submission: str | None = None
    n_steps: int = 0
    model: str | None = None
    n_calls: int = 0
    elapsed_seconds: float = 0
    tokens: Tokens = Tokens()
    cost: Cost = Cost()
    sandbox: SandboxInfo = SandboxInfo()
    verification: Verification | None = None
    planned: bool = False
    """The submission is a plan, which has not been carried out."""

    def count_step(self, reply: Reply) -> None:
        self.count(reply.usage)
        self.n_steps += 1
        self.model = reply.model
        self.tokens.last_context = reply.usage.prompt_tokens

    def count(self, usage: Usage) -> None:
        """Add one model call."""
        self.n_calls += 1
        self.tokens, self.cost = tokens, cost = self.tokens.model_copy(), self.cost.model_copy()
        tokens.prompt += usage.prompt_tokens
        tokens.completion += usage.completion_tokens
        tokens.cached += usage.cache_read_tokens
        tokens.total = tokens.prompt + tokens.completion
        if usage.cost is None:
            cost.unpriced_calls += 1
            return
        if usage.cost_source == "reported":
            cost.reported_usd = (cost.reported_usd or 0) + usage.cost
        else:
            cost.estimated_usd = (cost.estimated_usd or 0) + usage.cost
        cost.usd = (cost.reported_usd or 0) + (cost.estimated_usd or 0)
        cost.source = usage.cost_source if cost.source in (None, usage.cost_source) else "mixed"
