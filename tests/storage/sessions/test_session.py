from contextlib import closing, suppress

import pytest

from astra.base.threads import background
from astra.errors import StorageError
from astra.messages import Message
from astra.storage.sessions.store import SessionStore


@pytest.fixture
def store(home):
    store = SessionStore(home)
    yield store
    store.close()


def said(*texts):
    return [Message(role="user", content=text) for text in texts]


def positions(store, session, kind):
    query = "SELECT position FROM entries WHERE session = ? AND kind = ? ORDER BY position"
    return [position for (position,) in store.database.rows(query, session.id, kind)]


def test_saving_in_the_middle_of_an_append_loses_no_message(store, monkeypatch):
    session = store.new(None)
    write = session.write

    def write_as_the_sandbox_starts(*args):
        write(*args)
        monkeypatch.undo()
        session.header.title = "Started"
        session.save()

    session.append(*said("task"))
    monkeypatch.setattr(session, "write", write_as_the_sandbox_starts)
    session.append(*said("reply"))
    session.append(*said("result"))
    stored = store.load(session.id)
    assert (stored.messages, stored.header.title) == (said("task", "reply", "result"), "Started")


def test_the_gaps_in_a_version_1_database_are_closed_and_no_entry_is_lost(home):
    with closing(SessionStore(home)) as old:
        (gapped := old.new(None)).append(*said("lost", "task", "reply", "lost", "lost", "result"))
        gapped.write("note", 0, *said("first", "lost", "second"))
        (whole := old.new(None)).append(*said("one", "two"))
        old.database.rows("DELETE FROM entries WHERE instr(body, 'lost')")
        old.database.rows("UPDATE entries SET rowid = -rowid")  # The order of the rows must not matter.
        old.database.rows("PRAGMA user_version = 1")
    with closing(SessionStore(home)) as store:
        assert store.database.rows("PRAGMA user_version") == [(2,)]
        assert positions(store, gapped, "message") == [0, 1, 2]
        assert positions(store, gapped, "note") == positions(store, whole, "message") == [0, 1]
        assert [note["content"] for note in store.load(gapped.id).entries("note")] == ["first", "second"]
        store.load(gapped.id).append(*said("more"))
        assert store.load(gapped.id).messages == said("task", "reply", "result", "more")
        store.load(gapped.id).truncate(2)
        assert store.load(gapped.id).messages == said("task", "reply")
        assert store.load(whole.id).messages == said("one", "two")


def test_a_write_after_one_that_was_rolled_back_leaves_no_gap(store):
    (session := store.new(None)).append(*said("task"))
    with suppress(KeyError), session.together():
        session.append(*said("rolled back"))
        raise KeyError
    session.append(*said("reply"))
    store.load(session.id).append(*said("result"))
    assert store.load(session.id).messages == said("task", "reply", "result")


def test_a_write_that_does_not_count_as_use_keeps_the_time_of_last_use(store):
    (session := store.new(None)).save()
    store.database.rows("UPDATE sessions SET updated = 1")
    store.load(session.id, counts_as_use=False).save()
    assert store.updated() == {session.id: 1}
    store.load(session.id).save()
    assert store.updated()[session.id] > 1


def test_the_last_message_stays_if_it_cannot_be_replaced(store):
    (session := store.new(None)).append(*said("task", "result"))
    store.database.rows("PRAGMA query_only = ON")
    with pytest.raises(StorageError):
        session.replace_last(*said("checked"))
    store.database.rows("PRAGMA query_only = OFF")
    session.append(*said("exit"))
    session.replace_last(*said("end"))
    assert session.messages == store.load(session.id).messages == said("task", "result", "end")


def test_closing_waits_for_another_threads_query(store):
    with store.database.transaction() as connection:
        closing = background(store.close)
        with pytest.raises(TimeoutError):
            closing.result(0.1)
        assert connection.execute("SELECT count(*) FROM store").fetchone() == (1,)
    closing.result(60)
