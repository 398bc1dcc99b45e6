import pytest

from ctxfold import Compressor


@pytest.fixture
def compressor(store_url):
    return Compressor(store=store_url)


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "repo/.git").mkdir(parents=True)
    return tmp_path / "repo"
