"""What the command line and the chat say about a landing, before and after it."""

import shlex
from pathlib import Path
from typing import NamedTuple

from astra.base.files import write_atomically
from astra.base.text import counted
from astra.frontends.console.diff import one_line, plan_lines
from astra.frontends.console.pull_request import PullRequest
from astra.workbench.landing.plan import plan_landing
from astra.workbench.workspace.host import HostWorkspace


class Outcome(NamedTuple):
    text: str
    commands: list[str]
    """The shell commands that push the branch and open its pull request."""


class Proposal:
    """A planned landing, on `branch` or on a branch that is named after the task."""

    def __init__(self, workspace: HostWorkspace, branch: str | None) -> None:
        self._session, self._request = workspace.session.id, PullRequest(workspace)
        self._landing = plan_landing(workspace, branch, self._request.task_title, self._request.commit_message())
        checkout, folder = self._landing.config.checkout, workspace.identity.folder
        # If astra's home is in the working tree, as with a repository of dotfiles, a file there could get committed.
        self._file = (checkout.git_dir if folder.is_relative_to(checkout.top) else folder) / "pull-request.md"

    @property
    def has_changes(self) -> bool:
        return bool(self._landing.built.tip or self._landing.writes)

    @property
    def title(self) -> str:
        landing = self._landing
        if landing.branch == landing.start.branch:
            return f"Land {self._session} on {landing.branch}, which you are on"
        return f"Land {self._session} on a new branch {landing.branch}, from {landing.start}, and switch to it"

    def lines(self) -> list[str]:
        landing, built = self._landing, self._landing.built
        lines = [f"commit  {subject}" for subject in built.subjects]
        for path, action in built.actions.items():
            remark = "  (the agent's lines only; yours stay uncommitted)" if path in built.shared else ""
            lines.append(f"{action:<6}  {one_line(path)}{remark}")
        lines += self._left_out()
        if landing.writes:
            lines += ["These are first written to your folder, from the session's copy:", *plan_lines(landing.writes)]
        if landing.is_anonymous:
            lines.append("git has no user.name and user.email for you, so the commits are in astra's name.")
        if landing.config.values.get("commit.gpgsign", "").lower() in ("true", "yes", "on", "1"):
            lines.append("The commits are not signed, as astra runs no program that git's settings name.")
        return lines

    def carry_out(self) -> Outcome:
        """Land, and write the pull request's text."""
        landing = self._landing
        landing.carry_out()
        text = self._request.text(self._request.title(landing.subjects), landing.files)
        write_atomically(self._file, text.encode(errors="replace"))
        if count := len(landing.built.subjects):
            news = [f"You are on {landing.branch}, with {counted(count, 'new commit')}."]
        else:
            news = [f"There is nothing new to land on {landing.branch}.", *self._left_out()]
        remote = self._remote()
        advice = "To push and open it:" if remote else "There is no remote yet. To add one, push and open it:"
        news += [f"The pull request's title and body are in {self._file}", advice]
        return Outcome("\n".join(news), self._commands(remote))

    def _left_out(self) -> list[str]:
        return [f"skip    {one_line(path)}  ({why})" for path, why in sorted(self._landing.built.left_out.items())]

    def _remote(self) -> str:
        """Return the remote that git would push the user's earlier branch to, or else the likeliest, or ""."""
        values, base = self._landing.config.values, self._landing.base
        names = [key[7:-4] for key in values if key.startswith("remote.") and key.endswith(".url")]
        keys = (f"branch.{base}.pushremote", "remote.pushdefault", f"branch.{base}.remote")
        choices = (*(values.get(key, "") for key in keys), "origin", *names)
        return next((name for name in choices if name in names and not name.startswith("-")), "")

    def _commands(self, remote: str) -> list[str]:
        """The title may be the agent's text, so the commands read it from the file and do not quote it."""
        landing, top, file = self._landing, self._landing.config.checkout.top, shlex.quote(str(self._file))
        create = shlex.join(["gh", "pr", "create", *["--base", landing.base] * bool(landing.base)])
        return [
            *([] if Path.cwd().is_relative_to(top) else [shlex.join(["cd", str(top)])]),
            *([] if remote else ["git remote add origin URL"]),
            shlex.join(["git", "push", "-u", remote or "origin", landing.branch]),
            f'tail -n +3 {file} | {create} --title "$(head -n 1 {file})" --body-file -',
        ]
