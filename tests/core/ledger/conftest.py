import pytest

from support.ledger import obedient
from support.provider import FakeProvider


@pytest.fixture(scope="module")
def server():
    with FakeProvider() as provider:
        yield provider


@pytest.fixture
def provider(server):
    return obedient(server)
