"""Fresh stores for tests: SQLite always, and PostgreSQL when `CTXFOLD_TEST_POSTGRES` holds a URL."""

import os
import uuid
from contextlib import contextmanager

import psycopg
import pytest
from sqlalchemy import make_url

from ctxfold.engine.learning import learner
from ctxfold.ledger.writer import writer


def finish_background_work():
    """Ledger and learning run on threads that outlive a test, and would log their faults into the next one."""
    learner.flush()
    writer.flush()
    with writer._writing:
        writer._backlogs.clear()  # what a store that was broken on purpose would not take


@contextmanager
def postgres_schema(server):
    """The URL of an empty schema, which is dropped afterwards."""
    schema = f"ctxfold_test_{uuid.uuid4().hex}"
    url = make_url(server).set(drivername="postgresql")
    with psycopg.connect(url.render_as_string(hide_password=False), autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        try:
            yield url.update_query_dict({"options": f"-csearch_path={schema}"}).render_as_string(hide_password=False)
        finally:
            finish_background_work()
            connection.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def store_url(request, tmp_path_factory):
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path_factory.mktemp('store')}/store.db"
    elif server := os.getenv("CTXFOLD_TEST_POSTGRES"):
        with postgres_schema(server) as url:
            yield url
    else:
        pytest.skip("CTXFOLD_TEST_POSTGRES does not hold a PostgreSQL URL")
