import pytest

from ctxfold.engine.receipt import Receipt
from ctxfold_langchain._setup import warn_once
from support.provider import FakeProvider


@pytest.fixture(scope="session")
def server():
    with FakeProvider() as provider:
        yield provider


@pytest.fixture
def provider(server):
    server.reset()
    yield server
    rejected = [exchange.error for exchange in server.rejected]
    server.reset()
    assert not rejected


@pytest.fixture
def recorded(monkeypatch):
    """The input tokens of each reply that is recorded."""
    inputs, settle = [], Receipt.settle

    def spy(self, reply, **options):
        inputs.append(reply.usage["input_tokens"])
        return settle(self, reply, **options)

    monkeypatch.setattr(Receipt, "settle", spy)
    return inputs


@pytest.fixture(autouse=True)
def no_faults(caplog):
    """ctxfold fails open and LangChain only logs a callback's errors, so either would pass unseen."""
    warn_once.cache_clear()
    yield
    logged = [record.getMessage() for record in caplog.get_records("call")]
    assert not [text for text in logged if text.startswith(("Error in", "ctxfold c"))]
