import json

import pytest
from sqlalchemy import text

from ctxfold import Compressor
from ctxfold.store.migrations import m006_note_terms
from ctxfold.text.search import Index, Ranker
from ctxfold.text.terms import terms_of
from support.conversation import Conversation


@pytest.mark.parametrize(
    ("query", "held"),
    [
        ("allergen", "List the allergens."),
        ("potato", "Boil the potatoes."),
        ("hero", "Two heroes left."),
        ("EU", "Data stays in the EU."),
        ("NAS", "Backups go to the NAS."),
        ("mensagem", "As mensagens que chegam."),
        ("migração", "Rode as migrações."),
        ("pull requests", "listPullRequest"),
    ],
)
def test_a_word_shares_a_whole_term_with_its_other_forms(query, held):
    assert terms_of(query)[0] in terms_of(held)


def test_an_index_ranks_as_the_ranker_does():
    texts = ["create_issue: open an issue", "list_issues", "send_mail", "close an issue, then mail its author", ""]
    index, terms = Index(texts), [terms_of(one) for one in texts]
    assert index.scores("mail issues") == pytest.approx([*map(Ranker.over(terms, "mail issues").score, terms)])
    assert index.search("Creating issues").best(2) == [0, 1]
    assert index.search("giraffe").best() == Index([]).search("giraffe").best() == []


def test_notes_indexed_by_the_first_release_are_found_as_new_ones_are(store_url, monkeypatch):
    first_terms = {"Heroes of the EU": ["herao", "~herao"], "Allergens": ["allergem", "~aller"], "Hero": ["hero"]}
    old, new = (Compressor(store=store_url).for_tenant(name).memory for name in ("old", "new"))
    with monkeypatch.context() as patch:
        patch.setattr("ctxfold.memory.notebook.terms_of", first_terms.get)
        for note in first_terms:
            old.add(note)
    for note in first_terms:
        new.add(note)
    assert old.search("EU") == []
    with old._notebook.database.transaction() as connection:
        m006_note_terms.apply(connection)
        counts = connection.execute(text("SELECT shelf, term, notes FROM ctxfold_term_counts ORDER BY 1, 2")).all()
        assert len(set(connection.scalars(text("SELECT length FROM ctxfold_shelves")))) == 1
    assert [row[1:] for row in counts[: len(counts) // 2]] == [row[1:] for row in counts[len(counts) // 2 :]]
    for query in ("EU", "heroes", "allergen"):
        assert old.search(query) == new.search(query) != []


def found(result, query):
    return Conversation(Compressor()).user("Look.").call("fetch", {}, result).ask("ctx_search", {"query": query})


@pytest.mark.parametrize("written", [json.dumps, repr, lambda rows: repr([tuple(row.values()) for row in rows])])
def test_on_one_long_line_the_best_record_is_shown(written):
    rows = [
        {"id": n, "city": "Oslo" if n % 2 else "Lima", "state": "late" if n % 2 == 0 else "paid"} for n in range(900)
    ]
    rows[701]["state"] = "late"
    hits = [line for line in found(written(rows), "late orders in Oslo").split("\n") if "line 1:" in line]
    assert [hit for hit in hits if "Oslo" in hit and "late" in hit] == [f"  line 1: …{written([rows[701]])[1:-1]},…"]


@pytest.mark.parametrize(
    ("query", "line"),
    [
        ("retry policies", "the policy was retried"),
        ("tenantId", "filters on tenant_id"),
        ("cafe", "CAFÉ opens"),
        ("art", "two arts"),
        ("10.0.3.7", "peer 10.0.3.7 left"),
        ("同步任务", "仓库同步任务每天运行"),
        ("->", "a -> b"),
    ],
)
def test_ctx_search_finds_other_forms_of_a_word(query, line):
    assert line in found("\n".join([*(f"restart 10.0.3.7{n} now" for n in range(9)), line]), query)
