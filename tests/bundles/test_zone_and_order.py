from astra.frontends.evals.scripted_model import act
from tests.bundles.commands import exported, replayed


def test_actions_are_in_the_users_zone_and_replay_in_another_zone_and_order(astra, bundle):
    """BusyBox has no tzdata. The listing is shuffled, since two walks of one disk would often agree."""
    astra.write({f"src/file {number}": "x\n" for number in range(20)})
    astra.env["TZ"] = "<+0545>-5:45"
    shuffled = 'cd src && find * | while read -r name; do echo "$RANDOM $name"; done'
    clock = act("date +%z; date; date +%T | tee log")
    listing = act(f"({shuffled}) >/tmp/list; find . -name none; sort -n /tmp/list | cut -d' ' -f2-")
    done = astra.run(clock, listing, flags=["--verify", 'test "$(date +%z)" = +0000'])
    assert done.code == 0, done.err
    assert "+0545" in done.seen(1)
    assert done.seen(2).count("file ") == 20

    astra.env["TZ"] = "EST5"
    exported(astra, bundle)
    report = replayed(astra, bundle)
    assert report["same"], report
    assert "check" in [step["kind"] for step in report["steps"]]
