import calendar
import os
import subprocess

import pytest

from astra.bundles.format.noise import TimeSpan, mask_noise
from astra.sandbox import time_zone
from astra.sandbox.time_zone import export_command, host_zone
from astra.storage.sessions.state import TimeZone

BERLIN = TimeZone(name="Europe/Berlin", rule="CET-1CEST,M3.5.0,M10.5.0/3")


@pytest.fixture
def database(tmp_path, monkeypatch):
    """A folder of zones, named as on macOS."""
    folder = tmp_path / "zoneinfo.default"
    (folder / "Europe").mkdir(parents=True)
    (folder / BERLIN.name).write_bytes(f"TZif2\0\n\0\n{BERLIN.rule}\n".encode())
    (folder / "UTC").write_bytes(b"TZif2\0\nUTC0\n")
    monkeypatch.setattr(time_zone, "_DATABASE", str(folder))
    monkeypatch.setattr(time_zone, "_HOST_FILE", str(tmp_path / "localtime"))
    monkeypatch.delenv("TZDIR", raising=False)
    monkeypatch.delenv("TZ", raising=False)
    return folder


@pytest.mark.parametrize(
    ("variable", "zone"),
    [
        ("Europe/Berlin", BERLIN),
        (":Europe/Berlin", BERLIN),
        ("<+0545>-5:45", TimeZone(rule="<+0545>-5:45")),
        *((unknown, None) for unknown in ("UTC", "", "Europe", "Mars/Olympus", "EST5; echo")),
    ],
)
def test_the_variable_names_the_zone(database, monkeypatch, variable, zone):
    monkeypatch.setenv("TZ", variable)
    assert host_zone() == zone


def test_the_systems_file_may_be_missing_a_link_or_a_copy(database):
    file = database.with_name("localtime")
    assert host_zone() is None
    file.symlink_to(database / BERLIN.name)
    assert host_zone() == BERLIN
    file.unlink()
    file.write_bytes((database / BERLIN.name).read_bytes())
    assert host_zone() == TimeZone(rule=BERLIN.rule)


def test_a_shell_gets_the_name_or_else_the_rule_unless_it_has_a_zone(database):
    def seen(**env):
        script = f'{export_command(BERLIN)}; echo "$TZ"; unset $ASTRA_QUIET_VARIABLES x; echo "check=$TZ"'
        return subprocess.check_output(["sh", "-c", script], env={"PATH": os.defpath, **env}, text=True).split()

    assert seen() == [BERLIN.name, "check="]
    assert seen(TZ="JST-9") == ["JST-9", "check=JST-9"]
    (database / BERLIN.name).unlink()
    assert seen() == [BERLIN.rule, "check="]


@pytest.mark.parametrize(
    ("rule", "text", "masked"),
    [
        (BERLIN.rule, "Tue Mar  4 11:20:31 CET 2025", "<time>"),
        (BERLIN.rule, "[11:20:31] [12:20:31] [10:20:31] [13:20:31]", "[<time>] [<time>] [<time>] [13:20:31]"),
        (BERLIN.rule, "2025-03-04 11:20:31 ERROR", "<time> ERROR"),
        ("<-03>3", "Tue Mar  4 07:20:31 -03 2025", "<time>"),
        ("<+0545>-5:45", "at 16:05:31, not 04:35:31", "at <time>, not 04:35:31"),
    ],
)
def test_a_replay_knows_the_local_time_as_noise(rule, text, masked):
    began = calendar.timegm((2025, 3, 4, 10, 20, 30))
    assert mask_noise(text, TimeSpan(began, began + 9, TimeZone(rule=rule))) == masked
