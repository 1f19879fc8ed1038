"""Compares a replayed step's output and files with those that were recorded."""

import difflib
import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass

from astra.bundles.format.listings import PathsAmong, in_order
from astra.bundles.format.noise import TimeSpan, mask_noise
from astra.storage.trees.changes import Change
from astra.storage.trees.objects import Entry
from astra.storage.trees.store import Store
from astra.workbench.guard.names import is_auto_run_path

_CUT_MARKER = re.compile(r"(?m)^(\[\.\.\. [\d.]+ \w+ of output cut)\b.*\]$")
"""Only its start is compared. The rest names a file after its content, noise and all, and differs in version 0.1."""
_HASH = re.compile(r"\b([0-9a-f]{7,64})\b")
_REDACTED = re.compile(r"\[redacted [^\]\n]{1,100}\]")
_SHOWN_LINES, _SHOWN_WIDTH, _ALIGNED_LINES = 16, 200, 300
_TEXT_BYTES = 512 << 10
_NOISE_MASKED = "~"
"""This prefix marks a fingerprint that was taken after masking noise."""


@dataclass(frozen=True)
class Comparison:
    """Compares the recorded run, which took place `then`, with its replay, which takes place `now`."""

    then: TimeSpan
    now: TimeSpan
    heads: Set[str] = frozenset()
    """The commits that the bundle holds, which are the same in both runs."""
    commits_among: Callable[[Set[str]], Set[str]] = lambda hashes: frozenset()
    """Returns the hashes that name a commit in the replay's sandbox. A new commit's hash differs in each run."""
    paths_among: PathsAmong = lambda names, folders: frozenset()

    def outputs(self, recorded: str, replayed: str, command: str = "") -> list[str]:
        """Return a short diff of a command's two outputs, which is empty if they differ only in noise."""
        if recorded == replayed:
            return []
        recorded, replayed = (_CUT_MARKER.sub(r"\1 ...]", output) for output in (recorded, replayed))
        shown_old, shown_new = _without_the_middle(recorded.split("\n"), replayed.split("\n"))
        old, new = (mask_noise("\n".join(lines), self.then, self.now).split("\n") for lines in (shown_old, shown_new))
        if old != new:
            old, shown_old = self._in_order(command, old, shown_old)
            new, shown_new = self._in_order(command, new, shown_new)
        hashes = set(_HASH.findall("\n".join(set(new) - set(old))))
        commits = self.commits_among(hashes) if hashes else set()
        # Match from the start and then from the end, so that added lines do not misalign those after them.
        start = self._equate_alike_lines(old, new, range(min(len(old), len(new))), commits)
        self._equate_alike_lines(old, new, range(-1, start - min(len(old), len(new)) - 1, -1), commits)
        return [] if old == new else _diff(old, new, shown_old, shown_new, start)

    def files(self, recorded: Mapping[str, str], store: Store, changed: Mapping[str, Entry | None]) -> list[str]:
        """Describe how the files that a step changed differ from their recorded fingerprints."""
        replayed: dict[str, str] = {}
        for path, entry in changed.items():
            # Try without the replay's time first: a file may hold today's date by chance, unmasked in the recording.
            for spans in ([self.then], [self.then, self.now]):
                expected = recorded.get(name := _masked_path(path, spans), "")
                if (
                    found := _fingerprint(store, entry, spans if expected.startswith(_NOISE_MASKED) else [])
                ) == expected:
                    break
            replayed[name] = found
        lines = []
        for path in sorted(recorded.keys() | replayed.keys()):
            was, now = recorded.get(path), replayed.get(path)
            if was is None:
                lines.append(f"{path} was {'changed' if now else 'deleted'}, unlike in the recording")
            elif now is None:
                lines.append(f"{path} was not {'changed' if was else 'deleted'}, unlike in the recording")
            elif was != now:
                lines.append(f"{path} came out different")
        return _shortened(lines)

    def _in_order(self, command: str, masked: list[str], shown: list[str]) -> tuple[list[str], list[str]]:
        order = in_order(command, masked, self.paths_among)
        return [masked[at] for at in order], [shown[at] for at in order]

    def _equate_alike_lines(self, old: list[str], new: list[str], places: range, commits: Set[str]) -> int:
        """Copy each equivalent line from `new` to `old`, up to the first real difference. Returns their number."""
        for count, at in enumerate(places):
            if not (
                old[at] == new[at]
                or _matches_redacted(old[at], new[at])
                or self._same_but_commits(old[at], new[at], commits)
            ):
                return count
            old[at] = new[at]
        return len(places)

    def _same_but_commits(self, old: str, new: str, commits: Set[str]) -> bool:
        """Return whether two lines differ only in the hashes of commits that were made during the run."""

        def head(name: str) -> str | None:
            return next((head for head in self.heads if head.startswith(name)), None)

        before, after = _HASH.split(old), _HASH.split(new)
        return before[::2] == after[::2] and all(
            was == now or (now in commits and head(was) == head(now))
            for was, now in zip(before[1::2], after[1::2], strict=True)
        )


def fingerprints(store: Store, files: Mapping[str, Entry | None], span: TimeSpan) -> dict[str, str]:
    """Fingerprint each file, by path. Masking noise is slow, so it is done only for a step's smallest files."""
    found, budget = {}, _TEXT_BYTES
    for path, entry in sorted(files.items(), key=lambda item: item[1].size if item[1] else 0):
        budget -= entry.size if entry else 0
        found[_masked_path(path, [span])] = _fingerprint(store, entry, [span] if budget >= 0 else [])
    return found


def changed_files(changes: Iterable[Change]) -> dict[str, Entry | None]:
    """Select the files to compare. Those that the host could run are skipped: 0.1 recorded them as coming and going."""
    return {change.path: change.after for change in changes if not (change.is_folder or is_auto_run_path(change.path))}


def _masked_path(path: str, spans: Sequence[TimeSpan]) -> str:
    return mask_noise(f"/{path}", *spans)[1:]


def _fingerprint(store: Store, entry: Entry | None, spans: Sequence[TimeSpan]) -> str:
    """Hash a file's kind and content. Given `spans`, text files that differ only in noise get the same hash."""
    if not entry or entry.is_folder:
        return ""
    mark, content = "", entry.id.encode()
    if spans and entry.id and entry.size <= 2 * _TEXT_BYTES and b"\0" not in (data := store.read(entry.id)):
        mark, content = _NOISE_MASKED, mask_noise(data.decode("latin-1"), *spans).encode()
    kind = b"link" if entry.is_link else b"program" if entry.mode & 0o100 else b"file"
    return mark + hashlib.sha256(kind + content).hexdigest()[:16]


def _without_the_middle(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    """If both outputs were cut, keep only the lines that both have whole, since noise can move the cut."""
    cuts = [next((at for at, line in enumerate(lines) if _CUT_MARKER.match(line)), None) for lines in (old, new)]
    if cuts[0] is None or cuts[1] is None:
        return old, new
    head, tail = min(cuts[0], cuts[1]) - 1, min(len(old) - cuts[0], len(new) - cuts[1]) - 2
    if head < 1 or tail < 2:  # There are too few lines to drop any.
        return old, new
    return [*old[:head], "[...]", *old[-tail:]], [*new[:head], "[...]", *new[-tail:]]


def _matches_redacted(recorded: str, replayed: str) -> bool:
    """Return whether the lines match, accepting any text where the recorded one has a redacted secret."""
    first, *others = _REDACTED.split(recorded)
    if not (others and replayed.startswith(first)):
        return False
    rest = replayed[len(first) :]
    for part in filter(None, others[:-1]):
        _, found, rest = rest.partition(part)
        if not found:
            return False
    return rest.endswith(others[-1])


def _diff(old: list[str], new: list[str], shown_old: list[str], shown_new: list[str], start: int) -> list[str]:
    window = slice(max(0, start - 1), start + _ALIGNED_LINES)
    shown_old, shown_new, lines = shown_old[window], shown_new[window], []
    for group in difflib.SequenceMatcher(None, old[window], new[window], autojunk=False).get_grouped_opcodes(1):
        for kind, old_from, old_to, new_from, new_to in group:
            if kind == "equal":
                lines += [f"  {line}" for line in shown_new[new_from:new_to] if line]
            else:
                lines += _shortened([f"- {line}" for line in shown_old[old_from:old_to]], _SHOWN_LINES // 3)
                lines += _shortened([f"+ {line}" for line in shown_new[new_from:new_to]], _SHOWN_LINES // 3)
    return _shortened(lines)


def _shortened(lines: list[str], most: int = _SHOWN_LINES) -> list[str]:
    kept = [line if len(line) <= _SHOWN_WIDTH else f"{line[:_SHOWN_WIDTH]}…" for line in lines[:most]]
    return kept + ([f"… and {len(lines) - most:,} more"] if len(lines) > most else [])
