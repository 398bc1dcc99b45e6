"""PostgreSQL behind the real PgBouncer, in transaction mode. Run it through `.ci/postgres`."""

import os
import shutil
import socket
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest
from sqlalchemy import make_url

from ctxfold import Compressor, StoreError
from ctxfold.store.chats import ChatLog
from support.cli import invoke
from support.conversation import Conversation
from support.ledger import stats

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.defpath}:/usr/sbin:{os.getenv('PATH')}")
SERVER = os.getenv("CTXFOLD_TEST_POSTGRES")

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not (PGBOUNCER and SERVER), reason="needs PostgreSQL and PgBouncer")]


@pytest.fixture
def pooled(tmp_path):
    """The URL of an empty database, whose clients take turns on two server connections."""
    server, name = make_url(SERVER), f"ctxfold_test_{uuid.uuid4().hex}"
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    (tmp_path / "pgbouncer.ini").write_text(
        f"[databases]\n{name} = host={server.host} port={server.port} user={server.username}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        + ("user = nobody\n" if os.geteuid() == 0 else "")  # it refuses to run as root
    )
    url = f"postgresql://{server.username}@127.0.0.1:{port}/{name}"
    with psycopg.connect(SERVER, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        with subprocess.Popen([PGBOUNCER, "-q", tmp_path / "pgbouncer.ini"]) as process:
            try:
                while process.poll() is None:
                    with suppress(psycopg.OperationalError), psycopg.connect(url):
                        break
                    time.sleep(0.05)
                yield url
            finally:
                process.terminate()
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def test_workers_share_folds_notes_and_the_ledger(pooled):
    def work(number):
        compressor = Compressor(store=pooled, budget=6_000).for_tenant("acme", f"user{number}")
        for note in range(8):
            compressor.memory.add(f"Shelf {note} holds the parcels of route {number}.")
        talk = Conversation(compressor).user(f"Fix bug {number}.").explore(15)
        sent = talk.send()
        compressor.flush()
        assert talk.folds and not [view.report.failed for view in talk.views if view.report.failed]
        talk.compressor = Compressor(store=pooled).for_tenant("acme", f"user{number}")
        assert talk.send().messages == sent.messages
        talk.compressor.flush()

    with ThreadPoolExecutor(4) as workers:
        list(workers.map(work, range(4)))
    assert len(stats("--store", pooled, "--by", "conversation")["rows"]) == 4
    assert "notes 8" in invoke("forget", "--user", "user1", "--store", pooled).stdout
    assert invoke("doctor", "--store", pooled).exit_code == invoke("prune", "--store", pooled).exit_code == 0


def test_the_wait_for_a_lock_is_limited_for_us_and_for_no_other_client(pooled):
    runtime = Compressor(store=pooled)._runtime
    chat = ChatLog(runtime.database, runtime.scope, "session")
    chat.append(["Hello"])
    with psycopg.connect(pooled) as other:
        assert other.execute("SHOW lock_timeout").fetchone() == ("0",)
        other.execute("LOCK TABLE ctxfold_chats")
        with pytest.raises(StoreError, match="lock timeout"):
            chat.read()
