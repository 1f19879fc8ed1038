from astra.frontends.evals.scripted_model import act
from tests.driver import git
from tests.frontends.tui.support import opened, piloted


@piloted
async def test_land_twice_in_one_chat_while_a_job_runs(astra, image):
    astra.commit({"a": "1\n", "z": "1\n"})
    astra.write({"z": "mine\n"})
    first = act(
        "echo 2 >a; git commit -qam One; echo try >a; git stash push -q a; echo new >b; sleep 987 & echo $! >/tmp/job"
    )
    second = act("kill -0 $(cat /tmp/job) && echo 3 >a && git commit -qm Two a && git branch --show-current")
    async with opened(astra, first, "Done.", second, "Done.", yolo=True, image=image) as screen:
        await screen.do("Count up")
        assert "commit the changes on a new branch: /land" in screen.transcript
        assert "left in the sandbox: stash@{0} (a)" in screen.transcript
        await screen.send("/land")
        await screen.answer("on a new branch count-up", "n")
        await screen.idle()
        assert git(astra.workspace, "branch", "--show-current") == "main\n"
        await screen.send("/land fix")
        assert "create  b" in await screen.answer("on a new branch fix", "y")
        await screen.idle()
        assert "git push -u origin fix" in screen.transcript
        await screen.do("Go on")
        assert "<output>\nfix\n" in screen.told
        await screen.send("/land")
        await screen.answer("which you are on", "y")
        await screen.idle()
    assert git(astra.workspace, "log", "--format=%s", "main..fix") == "Two\nCount up\nOne\n"
    assert git(astra.workspace, "status", "--porcelain") == " M z\n"
