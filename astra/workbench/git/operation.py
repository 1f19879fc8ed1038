"""Reading the merge, rebase, cherry-pick, revert or bisect that the user has in progress, without what would run."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from astra.base.untrusted import paths
from astra.base.untrusted.checkout import Checkout
from astra.base.untrusted.git import Git
from astra.workbench.git import packs


class Kind(NamedTuple):
    name: str = ""
    way_out: str = ""
    """The command that abandons it."""


_KINDS = {
    "rebase-merge/onto": Kind("rebase", "git rebase --abort"),
    "rebase-apply/rebasing": Kind("rebase", "git rebase --abort"),
    "rebase-apply/applying": Kind("`git am`", "git am --abort"),
    "MERGE_HEAD": Kind("merge", "git merge --abort"),
    "SQUASH_MSG": Kind("squash merge", "git reset --merge"),
    "CHERRY_PICK_HEAD": Kind("cherry-pick", "git cherry-pick --abort"),
    "REVERT_HEAD": Kind("revert", "git revert --abort"),
    "sequencer/todo": Kind("cherry-pick or revert", "git cherry-pick --abort"),
    "BISECT_START": Kind("bisect", "git bisect reset"),
    "MERGE_MSG": Kind("commit"),
}
"""What is in progress if a file of this name is in the git directory. The first that is there counts."""
WATCHED = (*_KINDS, "rebase-merge", "rebase-merge/git-rebase-todo", "rebase-apply", "BISECT_LOG")
"""One of these changes with each step of an operation."""

_REFS = ("CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "ORIG_HEAD", "BISECT_HEAD", "BISECT_EXPECTED_REV")
_REF_FOLDERS = ("refs/bisect", "refs/rewritten")
_STRATEGY = rb"(ort|recursive|resolve|octopus|ours|subtree)"
_STEP = rb"(p|pick|revert|r|reword|e|edit|s|squash|f|fixup|b|break|d|drop|l|label|t|reset|m|merge|u|update-ref|noop)"
_WITH_COMMITS = re.compile(
    rf"{'|'.join(_REFS)}|MERGE_HEAD|BISECT_START|refs/.*|sequencer/(head|todo|abort-safety)"
    r"|rebase-\w+/(git-rebase-todo|done|onto|orig-head|amend|stopped-sha|squash-onto|original-commit|rewritten.*)"
)
_DATA = re.compile(
    r"MERGE_(MSG|MODE)|SQUASH_MSG|BISECT_(LOG|TERMS|NAMES|ANCESTORS_OK|FIRST_PARENT)|sequencer/opts"
    r"|rebase-\w+/(\d+|head-name|author-script|patch|quiet|verbose|signoff|strategy|strategy_opts"
    r"|interactive|end|msgnum|message(-squash|-fixup)?|current-fixups|update-refs|refs-to-delete|cdate_is_adate"
    r"|ignore_date|(drop|keep)_redundant_commits|next|last|rebasing|applying|abort-safety|apply-opt|dirtyindex"
    r"|final-commit|info|msg|keep|messageid|quoted-cr|scissors|sign|threeway|utf8)"
)
"""The other files to pass on. An autostash is not among them, nor a signing key or the command of `git bisect run`."""
_SAFE_LINES = {
    "git-rebase-todo": rb"\s*%b(\s.*)?" % _STEP,
    "done": rb"\s*%b(\s.*)?" % _STEP,
    "todo": rb"\s*%b(\s.*)?" % _STEP,
    "strategy": _STRATEGY,
    "opts": rb"\[options\]|\s*strategy = %b|\s*(?!strategy |gpg-sign)[a-z-]+ = [\w=%%-]+" % _STRATEGY,
    "author-script": rb"GIT_AUTHOR_(NAME|EMAIL|DATE)='([^']|'\\[!']')*'",
}
"""In files of these names, any other line could run a program, as an `exec` step or a custom merge strategy does."""
_COMMIT = re.compile(rb"(?m)^(?:[ \t]*[a-z]+[ \t]+(?:-[Cc] +)?)?([0-9a-f]{4,64})\b")
_MAX_FILE = 1 << 26


@dataclass
class Operation:
    kind: Kind = field(default_factory=Kind)
    files: dict[str, bytes] = field(default_factory=dict)
    """Its files in the git directory, by name."""
    commits: set[str] = field(default_factory=set)
    """The commits that it needs, which no branch may reach."""


def name_of_operation(checkout: Checkout) -> str:
    return next((kind.name for file, kind in _KINDS.items() if os.path.lexists(checkout.git_dir / file)), "")


def read_operation(git: Git, checkout: Checkout) -> Operation:
    """If nothing is in progress, the result is empty and git is not run."""
    if not name_of_operation(checkout):
        return Operation()
    files = _read_files(checkout) | (_read_reftable(git) if (checkout.git_dir / "reftable").is_dir() else {})
    for ref, needed_by in (("ORIG_HEAD", "rebase-apply/applying"), ("REBASE_HEAD", "rebase-")):
        if not any(name.startswith(needed_by) for name in files):
            files.pop(ref, None)  # It is left from something earlier, and may name a commit that the user dropped.
    named = {id for name, data in files.items() if _WITH_COMMITS.fullmatch(name) for id in _COMMIT.findall(data)}
    commits = _resolve(git, [f"{id.decode()}^{{commit}}" for id in named])
    return Operation(next((_KINDS[file] for file in _KINDS if file in files), Kind()), files, set(commits.values()))


def _read_files(checkout: Checkout) -> dict[str, bytes]:
    names = []
    for folder in ("", "rebase-merge/", "rebase-apply/", "sequencer/", *(f"{folder}/" for folder in _REF_FOLDERS)):
        with suppress(OSError), paths.open_folder(checkout.git_dir, folder) as opened:
            names += [folder + name for name in os.listdir(opened)]
    files = {}
    for name in sorted(name for name in names if _WITH_COMMITS.fullmatch(name) or _DATA.fullmatch(name)):
        if (data := paths.read(checkout.git_dir, name, _MAX_FILE)) is None:
            continue
        if safe := _SAFE_LINES.get(name.rpartition("/")[2]):
            data = b"".join(line + b"\n" for line in data.splitlines() if re.fullmatch(safe, line))
        if data or not name.endswith("/strategy"):
            files[name] = data
    return files


def _read_reftable(git: Git) -> dict[str, bytes]:
    """Return as files those of the operation's refs that a reftable holds."""
    listed = os.fsdecode(git("for-each-ref", "--format=%(refname)", *_REF_FOLDERS)).split()
    return {name: f"{id}\n".encode() for name, id in _resolve(git, [*_REFS, *listed]).items()}


def _resolve(git: Git, names: list[str]) -> dict[str, str]:
    """Return the object's id for each of the names that has one."""
    answers = os.fsdecode(git("cat-file", "--batch-check=%(objectname)", stdin=packs.lines(names))).split("\n")
    return {name: id for name, id in zip(names, answers, strict=False) if " " not in id}
