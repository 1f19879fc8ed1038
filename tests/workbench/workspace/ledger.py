"""What each author has done, as seen on the disk just before and after each edit, and what must follow from it."""

import itertools
from collections import Counter

from tests.workbench.workspace.edits import (
    DRAFT,
    TOKEN,
    difference,
    is_auto_run,
    is_cache,
    overlaps,
    perform,
    placed,
    read,
)


def visible(root):
    return {path: found for path, found in read(root).items() if DRAFT not in path}


def lines_of(pairs):
    return {line for _, line in pairs}


class Ledger:
    """A pair is a path and a line in it."""

    def __init__(self):
        self.owed = set()
        """The lines that the user has written and not removed."""
        self.users_net, self.agents_net = Counter(), Counter()
        self.agent_added, self.agent_removed, self.user_removed = set(), set(), set()
        self.users_paths, self.agents_paths, self.secret_paths = set(), set(), set()
        self.inexact = set()
        """The paths at which a clash, a credential or a hold leaves it open how much of the agent's work counts."""
        self._numbers = itertools.count()

    def edit(self, author, root, edit):
        """Make the edit, and return the paths that it changed."""
        is_secret = author == "user" and (edit.kind == "token" or edit.path.endswith(".env"))
        line = f"{'secret' if is_secret else author}-{next(self._numbers)}" + f" {TOKEN}" * (edit.kind == "token")
        before, drafts = visible(root), lines_of(placed(read(root)))
        perform(root, edit, line)
        after = visible(root)
        paths = {path for path in before | after if before.get(path) != after.get(path)}
        change = difference(placed(before), placed(after))
        if author == "user":
            self.owed -= drafts - lines_of(placed(read(root)))  # A folder that the user removes may hold a draft.
            self._by_user(change, paths, line)
        elif author == "agent":
            self.agents_net.update(change)
            self.agent_added.update(+change)
            self.agent_removed.update(-change)
            self.agents_paths |= paths
        return paths

    def _by_user(self, change, paths, line):
        self.owed -= lines_of(-change) - lines_of(+change)
        self.owed |= {line} & lines_of(+change)
        self.users_net.update(change)
        self.user_removed.update(-change)
        self.users_paths |= paths
        self.secret_paths |= {path for path, line in +change if line.startswith("secret") or ".env" in path}

    def exact(self, pairs):
        """The counts that can be foretold exactly."""
        pairs = {pair: count for pair, count in pairs.items() if pair not in self.user_removed}
        vague = self.inexact | self.secret_paths
        return {
            (path, line): count
            for (path, line), count in pairs.items()
            if count
            and not (overlaps(path, vague) or is_cache(path) or is_auto_run(path) or line.startswith("tool"))
            and not path.endswith(".orig")
        }

    def check_nothing_is_lost(self, folder, stored):
        """Only a line that the agent has moved or removed may be missing, and then it must be among the `stored`."""
        missing = self.owed - lines_of(placed(folder))
        assert missing <= lines_of(self.agent_removed), f"lost: {missing - lines_of(self.agent_removed)}"
        assert missing <= stored, f"in no diff: {missing - stored}"

    def check_diff(self, diff):
        theirs = [pair for pair in +diff if pair not in self.agent_added and not pair[1].startswith("tool")]
        theirs += [pair for pair in -diff if pair not in self.agent_removed and not pair[1].startswith("tool")]
        assert not [pair for pair in theirs if not overlaps(pair[0], self.inexact)], f"not the agent's: {theirs}"
        assert not [line for line in lines_of(diff) if line.startswith("secret")]
        assert not [path for path, _ in diff if is_cache(path) or not overlaps(path, self.agents_paths)]
        assert not (wrong := difference(Counter(self.exact(self.agents_net)), Counter(self.exact(diff)))), wrong

    def check_what_came_out(self, folder, applied):
        """`applied` are the pairs that the agent had written when the user last ran `apply`."""
        pairs = placed(folder)
        for path, line in pairs.keys() - self.users_net.keys():
            assert not is_cache(path), f"a cache came out: {path}"
            assert not is_auto_run(path) or (path, line) in applied, f"not held: {path}"
            assert not line.startswith("tool") or overlaps(path, self.agents_paths), f"a by-product came out: {path}"

    def check_agreement(self, folder, copy):
        """After a sync, the two sides differ only in what never crosses or is held."""
        held = {path for path in folder | copy if is_auto_run(path)}
        disowned = {path for path in folder if path.endswith(".env") and overlaps(path, self.inexact)}

        def project(found):
            files = {
                path: (kind, [line for line in lines if not line.startswith("tool")])
                for path, (kind, lines) in found.items()
                if not (is_cache(path) or overlaps(path, held | disowned | self.secret_paths))
            }
            return {path: file for path, file in files.items() if file[1]}

        ours, theirs = project(folder), project(copy)
        assert ours == theirs, [(p, ours.get(p), theirs.get(p)) for p in ours | theirs if ours.get(p) != theirs.get(p)]
        written = {pair for pair, count in self.exact(self.agents_net).items() if count > 0}
        assert {pair for pair in written if not overlaps(pair[0], held)} <= placed(folder).keys()
