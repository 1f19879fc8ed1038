import pytest

from astra.frontends.evals.scripted_model import act
from tests.driver import SUBMIT
from tests.frontends.tui.support import opened, piloted


@pytest.mark.slow
@piloted
async def test_escape_cancels_the_attempts_and_the_next_ones_can_win(astra):
    def solve(request):
        return SUBMIT if request.json["messages"][-1]["content"].startswith("<returncode>") else act("touch answer")

    script = [*[act("touch early; sleep 300")] * 2, *[solve] * 4]
    async with opened(astra, *script, verify="test -e answer") as screen:
        await screen.send("/attempts 2 Wait")
        await screen.answer("Let 2 attempts run commands without asking?", "y")
        await screen.until("#1 step 1 · #2 step 1")
        await screen.until(lambda: len(screen.server.requests) == 2)
        await screen.press("escape")
        await screen.idle()
        assert "Nothing was applied. Cancelled." in screen.shown
        assert not screen.chat.active.session.messages

        await screen.send("/attempts 2 Answer")
        await screen.answer("Let 2 attempts", "y")
        await screen.until("Attempt 1 won")
        await screen.idle()
        assert f"1*  {screen.chat.active.session.id}  passed" in screen.shown
        assert [path.name for path in astra.workspace.iterdir()] == ["answer"]
