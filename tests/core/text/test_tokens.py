import argparse
import inspect
import json
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pydoc_data.topics import topics

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from ctxfold import Compressor
from ctxfold.text import tokens
from support.provider import count_text

SAMPLES = {
    "prose": lambda: topics["types"] + topics["execmodel"],
    "code": lambda: inspect.getsource(argparse),
    "numbered code": lambda: "".join(f"{n:6}\t{line}" for n, line in enumerate(inspect.getsourcelines(threading)[0])),
    "records": lambda: json.dumps(
        [{"id": n * 7919, "status": "shipped", "total": n / 8} for n in range(400)], indent=2
    ),
    "log": lambda: "".join(f"2026-03-{n % 28:02} 10:{n % 60:02}:07 INFO GET /api/orders/{n} 200\n" for n in range(400)),
}


@given(st.text())
@example("DON'T  parseHTTPResponse(12345);\r\n\n\t// Olá, 日本語 <|endoftext|>  ")
def test_counts_are_tiktokens(text):
    assert tokens.is_exact() and tokens.count(text) == count_text(text)


@pytest.mark.parametrize("kind", SAMPLES)
def test_the_estimate_is_within_a_tenth(kind):
    text = SAMPLES[kind]()
    assert tokens.estimate(text) == pytest.approx(count_text(text), rel=0.1)


@pytest.mark.parametrize("unit", ["a", "A", "7", "=", " ", "\n", "\r", "\0", "é", "語", "🙂"])
def test_no_long_text_is_estimated_as_next_to_nothing(unit):
    assert tokens.estimate(unit * 64_000) >= 500


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """It has no vocabulary, and the address to get one from is a server on loopback."""
    vocabulary, asked = tokens._vocabulary(), []

    class Handler(BaseHTTPRequestHandler):
        status, release = 200, None

        def do_GET(self):
            asked.append(self.path)
            if self.release:
                self.release.wait()
            self.send_response(self.status)
            self.end_headers()
            self.wfile.write(vocabulary if self.status == 200 else b"")

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(tokens, "_VOCABULARY_URL", f"http://127.0.0.1:{server.server_port}/o200k")
    for name in ("_encoding", "download_vocabulary"):
        monkeypatch.setattr(tokens, name, cache(getattr(tokens, name).__wrapped__))
    monkeypatch.setattr(tokens, "count_remembered", tokens.count)
    yield Handler, asked
    server.shutdown()


def is_estimated(compressor):
    return compressor.compress([{"role": "user", "content": "Hello"}]).report.estimated


def test_the_vocabulary_is_downloaded_once_at_construction(bare_machine):
    compressors, (_, asked) = [Compressor(), Compressor()], bare_machine
    assert len(asked) == 1 and not is_estimated(compressors[0]) and len(asked) == 1


def test_nothing_is_downloaded_when_that_is_switched_off(bare_machine):
    assert is_estimated(Compressor(download_vocabulary=False).with_settings(budget=5_000)) and not bare_machine[1]


@pytest.mark.parametrize("hangs", [False, True])
def test_without_a_network_counts_are_estimates_and_no_request_tries_again(bare_machine, monkeypatch, caplog, hangs):
    handler, asked = bare_machine
    handler.status, handler.release = 503, threading.Event() if hangs else None
    monkeypatch.setattr(tokens, "_DOWNLOAD_SECONDS", 0.5 if hangs else 60)
    assert is_estimated(Compressor()) and is_estimated(Compressor()) and len(asked) <= 1
    assert caplog.text.count("estimates token counts") == 1
    if hangs:
        handler.release.set()
