"""Which store a command uses, and what it says about it."""

import logging
import socket
import sqlite3
import traceback
from contextlib import closing

import pytest

from ctxfold import Compressor, StoreError
from ctxfold.store import Database
from support.cli import invoke
from support.ledger import stats

READERS = ["stats", "cache", "prune", "forget --user zoe", "doctor", "memory list", "memory export", "memory search x"]
CONFIG = "litellm_settings:\n  callbacks: [ctxfold_litellm.hook]\ncallback_settings:\n  ctxfold:\n"


@pytest.fixture
def proxy(tmp_path):
    """A proxy's folder, whose store has one call."""
    compressor = Compressor(store=tmp_path / "proxy.db")
    compressor.record_usage(compressor.compress([{"role": "user", "content": "Hi"}]), {"prompt_tokens": 5})
    compressor.flush()
    return tmp_path


@pytest.mark.parametrize("command", READERS)
def test_a_command_takes_the_proxys_store_and_names_it(command, proxy):
    (proxy / "config.yaml").write_text(
        CONFIG + "    Store: proxy.db\n    max_rounds: 3\n    teams: {a: {budget: 2000}}"
    )
    result = invoke(*command.split(), "--config", proxy / "config.yaml")
    assert result.exit_code == 0 and str(proxy / "proxy.db") in result.output


@pytest.mark.parametrize(
    "files",
    [
        {"config.yaml": CONFIG + "    store: os.environ/SHOP_STORE"},
        {"config.yaml": CONFIG + "    store: os.environ/OWN\nenvironment_variables: {OWN: proxy.db}"},
        {"config.yaml": CONFIG + "environment_variables: {CTXFOLD_STORE: proxy.db}"},
        {"config.yaml": "include: [more.yaml]", "more.yaml": CONFIG + "    store: sqlite:///proxy.db"},
        {"config.yaml": CONFIG, "ctxfold.toml": 'store = "proxy.db"'},
        {"config.yaml": "\ufeff" + (CONFIG + "\n    store: proxy.db\n").replace("\n", "\r\n")},
    ],
)
def test_the_ways_in_which_a_proxy_names_its_store(files, proxy, monkeypatch):
    monkeypatch.delenv("CTXFOLD_STORE")
    monkeypatch.setenv("SHOP_STORE", str(proxy / "proxy.db"))
    for name, text in files.items():
        (proxy / name).write_text(text)
    assert stats("--config", proxy / "config.yaml")["total"]["calls"] == 1


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (CONFIG + "    store: os.environ/UNSET_HERE", "UNSET_HERE, which is not set"),
        (CONFIG + "    store: proxi.db", "no store at"),
        (CONFIG + "    bugdet: 5000", "bugdet: no such setting"),
        (CONFIG + '    store: "postgresql://u:hunter2@h', "not valid YAML (line 5)"),
        ("model_list: []", "has no ctxfold callback"),
        ("budget = 5000", "not a LiteLLM proxy's config.yaml"),
    ],
)
def test_a_config_that_cannot_be_followed(text, complaint, proxy):
    (proxy / "config.yaml").write_text(text)
    result = invoke("stats", "--config", proxy / "config.yaml")
    assert result.exit_code == 1 and complaint in result.stderr and "hunter2" not in result.output


@pytest.mark.parametrize("command", READERS)
def test_a_mistyped_path_makes_no_store(command, tmp_path, monkeypatch):
    typo = tmp_path / "dta" / "store.db"
    result = invoke(*command.split(), "--store", typo)
    assert result.exit_code == 1 and f"no store at {typo}" in result.output
    monkeypatch.setenv("CTXFOLD_STORE", str(typo))
    assert str(typo) in invoke(*command.split()).output
    assert not list(tmp_path.iterdir())


def test_another_programs_database_gets_no_tables(store_url):
    if path := Database(store_url).path:
        with closing(sqlite3.connect(path)) as other:
            other.execute("CREATE TABLE orders (id)")
    assert invoke("stats", "--store", store_url).exit_code == 1 and not Database(store_url).exists()
    assert "(new)" in invoke("memory", "add", "A note", "--store", store_url).stderr and Database(store_url).exists()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:hunter2@{at}/shop",
        "postgres://ann:hunter2%40x@{at}/shop",
        "postgresql://ann:x@hunter2@/shop?host={folder}",
        "postgresql://ann:x@/hunter2@{at}/shop?host={folder}",
        "postgresql://{at}/shop?password=hunter2",
        "postgresql://{at}/shop?user=ann&PASSWORD=hunter2",
        "postgresql+psycopg://ann@{at}/shop?sslpassword=hunter2&password=hunter2%26",
        "postgresql://ann@{at}/shop?password=hunter2@/?host={folder}",
    ],
)
def test_no_message_holds_the_password(url, tmp_path, caplog):
    with socket.socket() as refusing, caplog.at_level(logging.DEBUG, "ctxfold"):
        refusing.bind(("127.0.0.1", 0))
        url = url.format(at=f"127.0.0.1:{refusing.getsockname()[1]}", folder=tmp_path)
        compressor = Compressor(store=url)
        failed = compressor.compress([{"role": "user", "content": "Hi"}]).report.failed
        with pytest.raises(StoreError) as raised:
            compressor.memory.notes()
        said = [failed, "".join(traceback.format_exception(raised.value)), repr(compressor.settings)]
        said += [invoke(command, "--store", url).output for command in ("doctor", "stats")]
    assert "Cannot use the store postgresql://" in failed
    assert "hunter2" not in "".join([*said, caplog.text])
