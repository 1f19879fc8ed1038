"""Masks noise: the times, durations, process ids, temporary names and addresses that differ in every run.

Each kind is recognised by the text around it. A date or a time is masked only if the run took place then. A bare
number, a hash or a date in a test's data is never noise.
"""

import re
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from astra.storage.sessions.state import TimeZone

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?"
_CLOCK = r"\d\d:\d\d(?::\d\d(?:[.,]\d{1,9})?)?"
_ZONE = r"(?:Z| ?[+-]\d\d:?\d\d| UTC| GMT)?"
_ZONE_IN_RULE = r"(?:<([^>]+)>|([A-Za-z]+))(?:([+-]?)(\d{1,2})(?::(\d\d))?)?"
_AMOUNT = r"\d{1,9}(?:\.\d{1,9})?"
_ELAPSED = rf"(?:\d{{1,3}} ?(?:m|min) ?)?{_AMOUNT} ?(?:[nuµm]?s|secs?|(?:milli)?seconds?)\b"
_RANDOM = r"(?=[a-z_]{0,11}[A-Z0-9])\w{6,12}\b"

# Each pattern has the word that replaces its match. The text of the pattern's first group is kept.
_NOISE = {
    # Of a line of `ls -l`, only the mode, a file's size and the name count. A bundle holds no owners or dates.
    rf"^([-l][-rwxsStT]{{9}}[.+@]?) +\d+ +\S+ +\S+ +(?=\d+ {_MONTH} )": "owner",
    rf"^(d[-rwxsStT]{{9}}[.+@]?) +\d+ +\S+ +\S+ +\d+ {_MONTH} +\d+ +[\d:]{{4,5}}": "folder",
    rf"(<owner>\d+ ){_MONTH} +\d+ +[\d:]{{4,5}}": "time",
    r"^(total )\d+(?:\.\d)?[KMG]?(?=\n[-dl][-rwxsStT]{9})": "blocks",
    rf"^((?:---|\+\+\+) [^\t\n]+\t)\d{{4}}-\d\d-\d\d {_CLOCK}{_ZONE}": "time",
    rf"(\b(?i:in|took|time|elapsed|duration|real|user|sys):?[ \t]{{1,20}}){_ELAPSED}(?: \(\d:\d\d:\d\d\))?": "duration",
    rf"([(\[]){_ELAPSED}(?=[)\]])": "duration",
    rf"^((?:ok +|FAIL)\t\S+\t){_ELAPSED}": "duration",
    rf"^(){_ELAPSED}(?= (?:call|setup|teardown) )": "duration",
    r"(\b(?:duration_ms:?|real|user|sys) )\d+\.\d+$": "duration",
    rf"(\b){_AMOUNT} ?(?:[kKMG]i?B|it)/s\b": "rate",
    r"(\b(?i:p?pid|process)[ =:]{1,3}|/proc/|\(node:|\bthread '[^'\n]{1,200}' \()\d{1,7}\b": "pid",
    r"(: line \d+:) +\d+(?= (?:Killed|Aborted|Terminated|Segmentation))": "pid",
    r"^(==)\d+(?===)": "pid",
    r"(/tmp)(?:\.\w{6,10}|[a-z0-9_]{8})\b": "temporary",
    rf"(/tmp/[\w.-]{{0,60}}[.-]){_RANDOM}": "temporary",
    r"(/pytest-of-)[^/\s]{1,40}/pytest-\d+": "temporary",
    r"(/go-build|/tmp/Test\w{1,100}?)\d{6,12}\b": "temporary",
    r"( at |\bpc=)0x[0-9a-f]{6,16}\b": "address",
    r"(\b)0x0{0,4}(?:(?:7f|55|56|aaaa|ffff)[0-9a-f]{8,10}(?<!fffff)(?<!00000)|c000[0-9a-f]{6})\b": "address",
    r"(\b(?:127\.0\.0\.1|localhost)(?::|', ))(?:3[3-9]|[45]\d)\d{3}\b": "port",
    r"(/home/astra)\d+\b": "user",
}
_DATES = (
    rf"\b(?P<year>\d{{4}})[-/](?P<month>\d\d)[-/](?P<day>\d\d)(?:[T ]{_CLOCK}{_ZONE})?",
    rf"\b{_WEEKDAY}(?P<month>{_MONTH}) +(?P<day>\d\d?) {_CLOCK}{_ZONE}(?: (?P<year>\d{{4}})\b{_ZONE})?",
    rf"\b{_WEEKDAY}(?P<day>\d\d?)[ /](?P<month>{_MONTH})[ /](?P<year>\d{{4}})[ :]{_CLOCK}{_ZONE}",
)
_TIME_OF_DAY = r"(?<![\d:T-])(?<!\d )(\d\d):(\d\d):(\d\d)(?:[.,]\d{1,9})?(?![\d:])"
_TIMESTAMP = r"(?<![\w.])(\d{10})(?:\.\d{1,9}|(?:\d{3}){1,3})?\b"
_SLACK = 60
_DAY = 86400


class TimeSpan(NamedTuple):
    """When a run took place, in seconds since the epoch."""

    began: float
    ended: float
    zone: TimeZone | None = None

    @property
    def offsets(self) -> dict[str, int]:
        """The seconds by which the sandbox's clock can be ahead of UTC, by abbreviation. A check is on UTC."""
        offsets, ahead = {"UTC": 0}, 0
        names = self.zone.rule.partition(",")[0] if self.zone else ""
        for quoted, plain, sign, hours, minutes in re.findall(_ZONE_IN_RULE, names):
            seconds = int(hours or 0) * 3600 + int(minutes or 0) * 60
            # A rule counts westwards. Summer time is an hour ahead unless the rule says otherwise.
            ahead = offsets[quoted or plain] = (seconds if sign == "-" else -seconds) if hours else ahead + 3600
        return offsets

    def has_timestamp(self, found: re.Match[str]) -> bool:
        return self.began - _SLACK <= int(found[1]) <= self.ended + _SLACK

    def has_time_of_day(self, found: re.Match[str]) -> bool:
        """Return whether the run spans this time of day in the sandbox's time zone, or in UTC."""
        second = int(found[1]) * 3600 + int(found[2]) * 60 + int(found[3])
        since_start = ((second - ahead - self.began + _SLACK) % _DAY for ahead in self.offsets.values())
        return min(since_start) <= self.ended - self.began + 2 * _SLACK

    def has_date(self, found: re.Match[str]) -> bool:
        """Return whether the run spans this date in any time zone."""
        first, last = time.gmtime(self.began - _DAY / 2)[:3], time.gmtime(self.ended + _DAY * 0.6)[:3]
        month = int(found["month"]) if found["month"].isdigit() else _MONTH.index(found["month"]) // 4 + 1
        return first <= (int(found["year"] or last[0]), month, int(found["day"])) <= last


def mask_noise(text: str, *spans: TimeSpan) -> str:
    """Replace each piece of noise with a word in angle brackets, keeping the number of lines."""

    def if_during(has: Callable[[TimeSpan, re.Match[str]], bool], found: re.Match[str]) -> str:
        return "<time>" if any(has(span, found) for span in spans) else found[0]

    for pattern, name in _NOISE.items():
        text = re.sub(pattern, rf"\1<{name}>", text, flags=re.MULTILINE | re.ASCII)
    names = sorted({re.escape(name) for span in spans for name in span.offsets})
    zone = "".join([_ZONE.removesuffix(")?"), *(rf"| {name}\b" for name in names), ")?"])
    clocks = {pattern.replace(_ZONE, zone): TimeSpan.has_date for pattern in _DATES}
    for pattern, has in (clocks | {_TIME_OF_DAY: TimeSpan.has_time_of_day, _TIMESTAMP: TimeSpan.has_timestamp}).items():
        text = re.sub(pattern, partial(if_during, has), text, flags=re.ASCII)
    return text
