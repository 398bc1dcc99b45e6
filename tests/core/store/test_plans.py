"""PostgreSQL plans from statistics, which know nothing of a new store or of a user who has just grown."""

import re

import pytest
from sqlalchemy import Engine, event

from ctxfold import Compressor


def test_forgetting_looks_up_each_term_and_scans_no_others(store_url):
    if store_url.startswith("sqlite"):
        pytest.skip("SQLite plans without statistics")
    ann = Compressor(store=store_url, learn=True).for_tenant("acme", "ann")
    ann.memory.add("Invoices are numbered by year and by shop.")
    question, answer = "Why does the invoice parser drop the last row?", "The loop in the parser ends one row early."
    ann.compress([{"role": "user", "content": question}, {"role": "assistant", "content": answer}])
    ann.flush()
    plans = {}

    def explain(connection, cursor, statement, values, context, many):
        if table := re.match(r"DELETE FROM ctxfold_(\w*term\w*)", statement):
            cursor.execute("SET LOCAL enable_seqscan = off")
            plans[table[1]] = cursor.execute(f"EXPLAIN {statement}", values[0] if many else values).fetchall()

    event.listen(Engine, "before_cursor_execute", explain)
    try:
        ann.memory.forget(*ann.memory.notes(), *ann.memory.learnt())
    finally:
        event.remove(Engine, "before_cursor_execute", explain)
    assert plans.keys() == {"note_terms", "term_counts", "learnt_terms"}
    for plan in plans.values():
        assert any(re.search(r"Index Cond: .*\(term = ", line) for (line,) in plan)
