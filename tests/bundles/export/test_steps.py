from astra.agent import transcript
from astra.agent.tools.base import Action
from astra.bundles.export.steps import read_steps
from astra.messages import Extra, Message, Result
from astra.settings import Settings
from astra.storage.trees.rules import Filter
from astra.storage.trees.scanner import Scanner
from astra.workbench.history.timeline import Checkpoint, Sides, Timeline
from astra.workbench.home import Home


def test_what_did_not_run_to_its_end_is_skipped_and_an_undo_is_the_users_edit(tmp_path):
    with Home() as home:
        session = home.sessions.new(str(tmp_path))
        timeline, trees = Timeline(session, home.trees), []
        for text in ("start", "agent", "start"):
            (tmp_path / "a").write_text(text)
            trees.append(Scanner.once(home.trees, session.id, tmp_path, Filter()))
        timeline.advance(Sides(), Checkpoint(step=0, before=trees[0], after=trees[0]))
        timeline.advance(Sides(), Checkpoint(step=1, before=trees[0], after=trees[1]))
        timeline.advance(Sides(), Checkpoint(step=1, before=trees[1], after=trees[2], kind="undo"))
        answers = {
            "slow": transcript.observation(
                Action("slow"), Result("", -1, "The action timed out after 2.5 seconds, and so on.")
            ),
            "risky": Message(role="user", content="No.", extra=Extra(command="risky", declined=True)),
            "long": transcript.observation(Action("long"), Result("", -1, "The action was interrupted, and so on.")),
        }
        for command, answer in answers.items():
            session.append(transcript.from_command(command), answer)
        session.append(transcript.from_command("crash"))

        _, *found = read_steps(timeline, Settings())

    assert [each.step.skipped for each in found] == ["", "declined", "interrupted", "interrupted"]
    assert found[0].step.action.timeout == 2.5
    assert [(len(each.changes), list(each.edits)) for each in found[:2]] == [(1, []), (0, ["a"])]
