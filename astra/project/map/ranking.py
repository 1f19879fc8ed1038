"""Ranking files against a task: BM25 over their words, then a closer look at the names of the best."""

import heapq
import math
import re
import time
from collections import Counter
from collections.abc import Collection, Mapping

from astra.project.map.profile import FileProfile
from astra.project.map.words import Vocabulary, identifiers

_MAX_TASK, _MAX_TERMS = 8000, 200
_MAX_PATH_LOOKUPS = 100_000
_SHORTLIST, _SAMPLE = 40, 100
_SATURATION, _LENGTH_PENALTY = 2.0, 0.5
_PATH_WEIGHT = 0.5
_ROLE_WEIGHTS = {"source": 1.0, "test": 0.6, "docs": 0.6}


class Query:
    """The words, file names and symbols of a task, against which files are ranked."""

    def __init__(self, task: str) -> None:
        task = task[:_MAX_TASK]
        self._vocabulary = vocabulary = Vocabulary()
        self._terms = list(dict.fromkeys(vocabulary.terms(task)))[:_MAX_TERMS]
        # The stem of "query" is "queri", which has to be cut to be found in a name.
        stems = (stem.removesuffix("i") for word in identifiers(task) for stem in vocabulary.stems(word))
        self._stems = [stem for stem in dict.fromkeys(stems) if len(stem) > 2][:_MAX_TERMS]
        self._hints = re.compile("|".join(map(re.escape, self._stems[:40])))
        written = {word.rstrip(".").removeprefix("./") for word in re.findall(r"[\w./-]+", task)}
        self._files = {word.removeprefix("/workspace/") for word in written}
        # Only what is written like code names a symbol: `parse`, parse(), parse_line or ParseLine.
        code = re.findall(r"(?<=`)\w+|\b\w+(?=[(`])|\b(?=\w*(?:_|[a-z][A-Z]))\w+", task)
        self._symbols = list(dict.fromkeys(code))[:30]
        self._rarities: dict[str, float] = {}

    def likely_paths(self, paths: list[str], count: int) -> list[str]:
        """Return the `count` paths whose names best suggest that they are worth reading first."""
        scores: Counter[str] = Counter()
        for stem in sorted(self._stems, key=len, reverse=True)[: _MAX_PATH_LOOKUPS // (len(paths) + 1) + 1]:
            found = [path for path in paths if stem in path.lower()]
            if len(found) <= 10 * count:
                scores.update(dict.fromkeys(found, 10 * count // (len(found) + 1) + 1))
        return [path for path, _ in scores.most_common(count)]

    def rank(self, entries: Mapping[str, FileProfile], count: int, deadline: float = math.inf) -> list[str]:
        """Return the `count` best paths. Rare words are scored first, so a deadline drops only the commonest."""
        paths = list(entries)
        scores = self._score([entry.words for entry in entries.values()], deadline)
        weighted = {paths[index]: score * _role_weight(entries[paths[index]]) for index, score in scores.items()}
        named = self._files & entries.keys()
        ranked = []
        for path in {*heapq.nlargest(_SHORTLIST, weighted, weighted.__getitem__), *named}:
            entry = entries[path]
            score = weighted.get(path, 0) + _PATH_WEIGHT * _role_weight(entry) * self._relevance(path.rsplit(".", 1)[0])
            if any(f" {symbol}\n" in entry.symbols for symbol in self._symbols):
                score *= 1.5
            if path.rpartition("/")[2] in self._files:
                score *= 2
            ranked.append((path not in named, -score, path))
        return [path for _, _, path in sorted(ranked)[:count]]

    def closest(self, symbols: Collection[str]) -> list[str]:
        """Return the symbols that share a word with the task, best first. Call `rank` first, as it weighs the words."""
        # Splitting a name into words is slow, so first pass over those that cannot match.
        hinted = [name for name in symbols if self._hints.search(name.lower())][:60]
        close = sorted(filter(self._relevance, hinted), key=self._relevance, reverse=True)
        return [name for name in self._symbols if name in symbols] + close

    def _relevance(self, name: str) -> float:
        return math.fsum(self._rarities.get(term, 0) for term in set(self._vocabulary.terms(name)))

    def _score(self, texts: list[str], deadline: float) -> dict[int, float]:
        """Return the BM25 score of each text that has a word of the task, by its index."""
        total = len(texts) - texts.count("")
        per_word = _SATURATION * _LENGTH_PENALTY * total / (sum(map(len, texts)) + 1)
        floor = _SATURATION * (1 - _LENGTH_PENALTY)
        sample = "".join(texts[:: len(texts) // _SAMPLE + 1])
        scores: dict[int, float] = {}
        for term in sorted(self._terms, key=sample.count):
            if scores and time.monotonic() > deadline:
                break
            found = [index for index, text in enumerate(texts) if term in text]
            rarity = self._rarities[term] = math.log(1 + (total - len(found) + 0.5) / (len(found) + 0.5))
            for index in found:
                text = texts[index]
                # Words are stored in order of frequency, from which Zipf's law gives the count well enough.
                times = len(text) / (text.find(term) + 1)
                gain = rarity * times * (_SATURATION + 1) / (times + floor + per_word * len(text))
                scores[index] = scores.get(index, 0) + gain
        return scores


def _role_weight(entry: FileProfile) -> float:
    return _ROLE_WEIGHTS.get(entry.role, 0.8)
