"""What users said is kept when the learner's thread is far behind, the store fails, or the process is ended."""

import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from ctxfold import Compressor
from ctxfold.engine import learning
from ctxfold.store import database

ALLERGY = "I am allergic to sesame."


@pytest.fixture
def stalled_thread():
    released = threading.Event()
    learning.learner._reader.submit(released.wait)
    yield
    released.set()


def say(compressor, text):
    return compressor.compress([{"role": "user", "content": text}])


def stored(path, query="SELECT user_id, json_extract(body, '$[0]') FROM ctxfold_learnt WHERE kind = 'fact'"):
    """Without a flush."""
    with closing(sqlite3.connect(path)) as connection:
        return sorted(connection.execute(query))


def test_callers_learn_for_themselves_when_the_thread_is_behind(tmp_path, stalled_thread, monkeypatch):
    monkeypatch.setattr(learning, "_MOST_WAITING", 3)
    compressor = Compressor(store=tmp_path / "store.db", learn=True)
    for user in "abcdefgh":
        say(compressor.for_tenant("acme", user), ALLERGY)
    assert [user for user, _ in stored(tmp_path / "store.db")] == list("defgh")
    compressor.flush()
    assert stored(tmp_path / "store.db") == [(user, ALLERGY) for user in "abcdefgh"]


def test_recording_a_reply_stores_that_users_words_in_order(tmp_path, stalled_thread):
    compressor = Compressor(store=tmp_path / "store.db", learn=True, clock=lambda: 1e9)
    ann = compressor.for_tenant("acme", "ann")
    say(compressor.for_tenant("acme", "bob"), ALLERGY)
    say(ann, "I live in Lisbon.")
    ann.record_usage(say(ann, "I moved to Bergen."), {"prompt_tokens": 9})
    assert stored(tmp_path / "store.db") == [("ann", "I live in Lisbon."), ("ann", "I moved to Bergen.")]
    assert [item.text[:6] for item in ann.memory.learnt()] == ["I live", "I move"]


def test_a_lesson_waits_for_a_store_that_is_locked(tmp_path, stalled_thread, monkeypatch, caplog):
    for module, name in (database, "WAIT_SECONDS"), (database, "PAUSE_SECONDS"), (learning, "PAUSE_SECONDS"):
        monkeypatch.setattr(module, name, 0.05)
    monkeypatch.setattr(learning.learner, "_retry", None)
    ann = Compressor(store=tmp_path / "store.db", learn=True).for_tenant("acme", "ann")
    say(ann, "Hello")
    ann.flush()
    with closing(sqlite3.connect(tmp_path / "store.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        ann.record_usage(say(ann, ALLERGY), {"prompt_tokens": 9})
        assert "cannot store what it learns, and will try again" in caplog.text
    for _ in range(3_000):
        if stored(tmp_path / "store.db") or threading.Event().wait(0.01):
            break
    assert stored(tmp_path / "store.db") == [("ann", ALLERGY)]


POOL = """
import multiprocessing, sys
from ctxfold import Compressor

def call(user):
    theirs = compressor.for_tenant("acme", str(user))
    theirs.compress([{"role": "user", "content": sys.argv[2]}])

compressor = Compressor(store=sys.argv[1], learn=True)
compressor.memory.learnt()
with multiprocessing.get_context("fork").Pool(2) as pool:
    pool.map(call, range(10))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="no fork")
def test_the_end_of_a_pool_loses_nothing(tmp_path):
    subprocess.run([sys.executable, "-c", POOL, tmp_path / "store.db", ALLERGY], check=True)
    assert len(stored(tmp_path / "store.db")) == 10
    assert stored(tmp_path / "store.db", "SELECT count(*) FROM ctxfold_calls") == [(10,)]
