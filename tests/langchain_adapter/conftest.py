import pytest

from ctxfold import Compressor
from ctxfold_langchain._warnings import warn_once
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
    """The input tokens of each call of `record_usage`."""
    inputs, record = [], Compressor.record_usage

    def spy(self, view, usage, **options):
        inputs.append(usage["input_tokens"])
        return record(self, view, usage, **options)

    monkeypatch.setattr(Compressor, "record_usage", spy)
    return inputs


@pytest.fixture(autouse=True)
def no_faults(caplog):
    """ctxfold fails open and LangChain only logs a callback's errors, so either would pass unseen."""
    warn_once.cache_clear()
    yield
    logged = [record.getMessage() for record in caplog.get_records("call")]
    assert not [text for text in logged if text.startswith(("Error in", "ctxfold c"))]
