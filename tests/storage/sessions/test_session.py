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


def test_a_stored_session_that_lacks_a_message_loses_no_other(store):
    (session := store.new(None)).append(*said("task", "reply", "result"))
    store.database.rows("DELETE FROM entries WHERE position = 1")
    store.load(session.id).append(*said("more"))
    assert store.load(session.id).messages == said("task", "result", "more")
    store.load(session.id).truncate(2)
    assert store.load(session.id).messages == said("task", "result")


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
