import calendar

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.bundles.format.compare import Comparison
from astra.bundles.format.noise import TimeSpan, mask_noise

THEN = calendar.timegm((2025, 3, 4, 10, 20, 30))
NOW = calendar.timegm((2026, 7, 19, 22, 1, 2))
HEAD = "1" * 7 + "a" * 33
COMPARISON = Comparison(
    TimeSpan(THEN, THEN + 50),
    TimeSpan(NOW, NOW + 50),
    {HEAD},
    lambda hashes: {h for h in hashes if h[:3] in ("bee", "111")},
)
CUT = "\n[... {} of output cut. Ask more narrowly, with head, tail, grep or sed -n ...]\n"


@pytest.mark.parametrize(
    ("recorded", "replayed"),
    [
        ("1 failed, 3 passed in 0.12s", "1 failed, 3 passed in 61.30s (0:01:01)"),
        ("Ran 4 tests in 0.001s", "Ran 4 tests in 0.013s"),
        ("ok  \texample.org/m\t0.002s", "ok  \texample.org/m\t0.104s"),
        ("--- FAIL: TestAdd (0.00s)", "--- FAIL: TestAdd (0.01s)"),
        ("# duration_ms 41.25", "# duration_ms 7.1"),
        ("real\t0m0.004s", "real\t0m1.210s"),
        ("Tue Mar  4 10:20:31 UTC 2025", "Sun Jul 19 22:01:09 UTC 2026"),
        ("Date:   Tue Mar 4 10:20:31 2025 +0000", "Date:   Sun Jul 19 22:01:09 2026 +0000"),
        ("Date: Tue, 04 Mar 2025 10:20:31 GMT", "Date: Sun, 19 Jul 2026 22:01:09 GMT"),
        ("2025-03-04 10:20:31,120 INFO up", "2026-07-19 22:01:09,003 INFO up"),
        ("[10:20:41] started", "[22:01:03] started"),
        (f"at={THEN + 3}123", f"at={NOW + 9}999"),
        (
            "total 8\ndrwxr-xr-x 2 root root 4096 Mar  4 10:20 src\n-rw-r--r-- 1 root root    12 Jan  9  2020 a",
            "total 4\ndrwxr-xr-x 3 me staff 96 Jul 19 22:01 src\n-rw-r--r-- 1 astra501 astra20 12 Jul 19 22:01 a",
        ),
        ("worker (pid 12) is up", "worker (pid 3401) is up"),
        ("/tmp/tmp.Ab3dEf9hIj/x /tmp/tmpa_b3kqzz.py", "/tmp/tmp.zzzzzzzzzz/x /tmp/tmpqqqqqqqq.py"),
        ("/tmp/pytest-of-root/pytest-0/t0", "/tmp/pytest-of-astra501/pytest-3/t0"),
        ("<A object at 0x7f3a2c1d0e50>", "<A object at 0xffff9a2b3c40>"),
        ("[main 0a1b2c3] Fix", "[main bee5678] Fix"),
        (f"{HEAD[:9]} Start", f"{HEAD[:7]} Start"),
        ("token=[redacted TOKEN];", "token=anything;"),
        ("a" + CUT.format("3 kB") + "z", "a\n[... 3 kB of output cut, in line 1. It is in /cut-1.txt ...]\nz"),
        ("a\nb in 1s\nc" + CUT.format("3 kB") + "x\ny\nz\n", "a\nb in 100s\n" + CUT.format("4 kB") + "\ny\nz\n"),
    ],
)
def test_noise_is_no_difference(recorded, replayed):
    assert COMPARISON.outputs(recorded, replayed) == []


@pytest.mark.parametrize(
    ("recorded", "replayed"),
    [
        ("1 failed, 3 passed in 0.12s", "2 failed, 2 passed in 0.12s"),
        ("42", "43"),
        ("a\n", "a"),
        ("a  b", "a b"),
        ("expected timeout 30s", "expected timeout 60s"),
        ("got 1.5s", "got 2.5s"),
        ("due 2020-02-28T12:00:00Z", "due 2020-02-29T12:00:00Z"),
        ("opens 08:00:00", "opens 09:00:00"),
        ("1500000000", "1500003600"),
        ("d41d8cd98f00b204e9800998ecf8427e  a", "0cc175b9c0f1b6a831c399e269772661  a"),
        ("flags 0x7fffffffffff", "flags 0x7f0000000000"),
        ("mask 0xdeadbeef", "mask 0xdeadbeee"),
        ("/tmp/out-passed", "/tmp/out-failed"),
        ("-rw-r--r-- 1 root root 12 Mar  4 10:20 a", "-rw-r--r-- 1 root root 13 Mar  4 10:20 a"),
        ("-rw-r--r-- 1 root root 12 Mar  4 10:20 a", "-rwxr-xr-x 1 root root 12 Mar  4 10:20 a"),
        ("[main 0a1b2c3] Fix", "[main bee5678] Break"),
        (HEAD, "bee" + "0" * 37),
        ("token=[redacted TOKEN];", "token=anything; and more"),
        ("a\nb\nc" + CUT.format("3 kB") + "x\ny\nz\n", "a\nb\nc" + CUT.format("3 kB") + "x\ny\nZ\n"),
    ],
)
def test_a_real_difference_is_one(recorded, replayed):
    assert COMPARISON.outputs(recorded, replayed)


def test_the_diff_is_short_and_shows_the_lines_as_they_were():
    recorded = "took 1.0s\n" + "".join(f"line {n}\n" for n in range(5000))
    replayed = recorded.replace("1.0s", "2.0s").replace("line 4000\n", "other\n")
    assert COMPARISON.outputs(recorded, replayed) == ["  line 3999", "- line 4000", "+ other", "  line 4001"]
    assert len(COMPARISON.outputs(recorded, recorded.upper())) < 20


PIECES = st.sampled_from([*"0123456789:-. \n\t/", "in ", "Mar ", "2025-03-04", "10:20:31", "/tmp/", "0x7f", "s", "٣"])


@given(st.lists(PIECES).map("".join))
def test_lines_stay_lines_and_a_new_word_is_always_seen(text):
    assert mask_noise(text, COMPARISON.then).count("\n") == text.count("\n")
    assert COMPARISON.outputs(text, text + " oops")
