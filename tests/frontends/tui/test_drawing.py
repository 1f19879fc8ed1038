from hypothesis import given
from hypothesis import strategies as st

from astra import events
from astra.base.text import visible
from astra.frontends.chat.events import Changed, Declined, FileChange, Opened, Report
from astra.frontends.tui.feed import Feed
from astra.frontends.tui.markdown import markdown
from astra.messages import Usage

NASTY = ["\x1b[2K", "\x9b", "\r", "\u202e", "&#27;", "&#x202e;", "[red]", "[/]", "\n", "\n\n", "\t", "漢", " "]
MARKDOWN = ["```", "```python\n", "# ", "- ", "> ", "| a |\n|---|\n", "**", "[a](b)", "<b>", "astra-edit ", "word"]


def drawn(feed, width=80, expanded=False):
    return [line for block in feed.blocks for line in block.lines(width, expanded)]


@given(st.lists(st.sampled_from(NASTY + MARKDOWN), max_size=12).map("".join), st.integers(20, 100), st.booleans())
def test_no_text_controls_the_terminal(text, width, expanded):
    feed = Feed()
    for event in [
        Opened(text, text, [events.Requested(text), events.Replied(text, Usage())]),
        *(events.ReplyText(text), events.ActionStarted(text), events.ActionOutput(text)),
        *(events.ActionFinished(1, text), Changed([FileChange(text, 1, 0, ["+" + text])], by_action=True)),
        *(Declined(text, text), events.Notice(text, "warning"), Report(text, [(text, text)])),
    ]:
        feed.take(event)
    for line in drawn(feed, width, expanded):
        assert visible(line.text) == line.text
        assert "\n" not in line.text
        assert not any(segment.style and (segment.style.link or segment.style.meta) for segment in line)


def test_links_images_and_html_hide_nothing():
    source = "[safe](http://a.test) ![x](http://b.test) <http://c.test> <!-- note --> List<T>"
    assert [line.text.strip() for line in markdown(source, 100)] == [source]


def test_a_blank_line_does_not_end_a_fence():
    lines = markdown("**Look**\n\n```python\na = 1\n\n# not a heading\n```", 40)
    assert [line.text.strip() for line in lines] == ["Look", "", "a = 1", "", "# not a heading"]


def test_a_retry_voids_what_was_streamed():
    feed = Feed()
    for event in (events.ReplyText("Half"), events.ModelRetry("Cut.", 1, 0), events.ReplyText("Whole")):
        feed.take(event)
    assert [line.text.strip() for line in drawn(feed) if line.text] == ["! Cut. Trying again in 0 s.", "● Whole"]


def test_old_blocks_and_old_output_are_dropped():
    feed = Feed()
    for number in range(10_000):
        feed.take(events.Notice(str(number)))
    feed.take(events.ActionStarted("yes"))
    for _ in range(100):
        feed.take(events.ActionOutput("y\n" * 10_000))
    assert len(feed.blocks) <= 3000
    assert len(feed.blocks[-1].output) <= 40_000
    assert "999,992 earlier lines" in feed.blocks[-1].lines(80, False)[2].text
