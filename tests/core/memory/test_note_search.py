import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxfold import Compressor

NOTES = {
    "snake": "Every query filters on tenant_id.",
    "camel": "AuthMiddleware runs before routing.",
    "path": "Colours live in src/theme.ts.",
    "plural": "Migrations were written by hand.",
    "accent": "The café menu is cached.",
    "portuguese": "As configurações de produção ficam no cofre.",
    "chinese": "仓库同步任务每天凌晨运行。",
    "japanese": "データベースの接続は毎晩リセットされる。",
    "korean": "결제 서비스는 매일 재시작됩니다.",
    "russian": "Отчёты хранятся в архиве.",
    "language": "The engine is in C++.",
    "other language": "The launcher is in C#.",
}
QUERIES = {
    "snake": ["tenant_id", "tenantId", "TENANT-ID", "which tenant?", '"tenant_id" OR NOT (x*', "tenant:* & !a | '"],
    "camel": ["AuthMiddleware", "authmiddleware", "auth_middleware", "the auth middleware", "NEAR(auth, 2) --"],
    "path": ["theme.ts", "where is the theme?"],
    "plural": ["write a migration"],
    "accent": ["cafe", "CAFÉ", "cafe\u0301"],
    "portuguese": ["configuracao", "Onde fica a configuração?", "producao"],
    "chinese": ["仓库", "同步任务什么时候运行", "库"],
    "japanese": ["データベース", "接続について", "ﾃﾞｰﾀﾍﾞｰｽ"],
    "korean": ["결제", "서비스를"],
    "russian": ["отчеты", "архив"],
    "language": ["c++"],
    "other language": ["C#"],
}


def test_each_way_of_asking_finds_its_note_first(compressor):
    names = {compressor.memory.add(text): name for name, text in NOTES.items()}
    wanted = {query: [name] for name, queries in QUERIES.items() for query in queries}
    assert {query: [names[note] for note in compressor.memory.search(query, limit=1)] for query in wanted} == wanted


def test_a_query_that_shares_nothing_finds_nothing(compressor):
    compressor.memory.add("The cache is warmed at startup.")
    for query in ("", "   ", "*", "%", '"', "\0", "\ud800", "giraffe", "what is the giraffe?", "x" * 1_000_000):
        assert compressor.memory.search(query) == []


def test_a_rare_word_outranks_a_common_one_and_the_limit_holds(compressor):
    for number in range(12):
        compressor.memory.add(f"Service number {number} is a service.")
    rare = compressor.memory.add("The ledger belongs to finance.")
    found = compressor.memory.search("ledger service", limit=5)
    assert (found[0], len(found)) == (rare, 5)
    with pytest.raises(ValueError, match="limit"):
        compressor.memory.search("ledger", limit=-1)


def test_another_tenants_notes_do_not_move_the_ranking(compressor):
    for text in ("apple", "pear", "pear tart"):
        compressor.memory.add(text)
    before = compressor.memory.search("apple pear")
    for number in range(10):
        compressor.for_tenant("other").memory.add(f"apple {number}")
    assert compressor.memory.search("apple pear") == before
    assert before[0].text == "apple"


@pytest.mark.slow
def test_any_note_is_found_by_its_own_text():
    memory = Compressor(store="memory").memory

    @given(st.text(max_size=60))
    def check(text):
        note = memory.add(f"zebra {text}")
        found = memory.search(note.text)
        memory.forget(note)
        assert found == [note]

    check()
