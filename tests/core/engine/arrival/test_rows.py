"""Many records: as many as there is room for, and the rest by range, field or condition."""

import datetime
import json
import re
from decimal import Decimal

import pytest

from ctxfold import Compressor, filter_output
from ctxfold.engine.context_tools.rows import rows_of
from ctxfold.text import tokens
from support.conversation import Conversation


def orders(count):
    return [
        {"id": f"o-{n}", "state": ("paid", "open", "sent")[n % 3], "total": n * 3, "buyer": {"town": f"Town {n * 7}"}}
        for n in range(1, count + 1)
    ]


def flat(rows):
    return [{**{key: row[key] for key in ("id", "state", "total")}, "town": row["buyer"]["town"]} for row in rows]


def delimited(rows, sign):
    return "\n".join(sign.join(map(str, row)) for row in [flat(rows)[0], *(row.values() for row in flat(rows))])


def markdown(rows):
    header, *lines = (f"| {line} |" for line in delimited(rows, " | ").split("\n"))
    return "\n".join([header, "|---|---|---|---|", *lines])


FORMATS = {
    "json": json.dumps,
    "nested": lambda rows: json.dumps({"tags": ["a", "b"], "data": {"orders": rows}}, indent=2),
    "lines": lambda rows: "\n".join(map(json.dumps, rows)),
    "mcp": lambda rows: json.dumps({"content": [{"type": "text", "text": json.dumps(rows)}]}),
    "repr": repr,
    "csv": lambda rows: delimited(rows, ","),
    "saved by a spreadsheet": lambda rows: "\ufeff" + delimited(rows, ";").replace("\n", "\r\n") + "\r\n\r\n",
    "markdown": markdown,
}


def ids(text):
    return [int(number) for number in re.findall(r"\bo-(\d+)", text)]


def queried(result, tool="run_query", arguments=None, *, tools=True, **settings):
    talk = Conversation(Compressor(store="memory", **settings), tools=tools).user("List the orders.")
    talk.call(tool, arguments or {"sql": "select * from orders"}, result).send()
    return talk


def test_one_more_record_never_hides_most_of_the_others():
    shown = [len(ids(filter_output(json.dumps(orders(count)), room=10_000).text)) for count in range(250, 1500, 83)]
    assert shown[:3] == [250, 333, 416]
    assert all(count >= max(shown[: at + 1]) * 0.75 for at, count in enumerate(shown))
    assert shown[-1] < 900


@pytest.mark.parametrize("write", FORMATS.values(), ids=FORMATS)
@pytest.mark.sampled
def test_a_sample_says_which_records_it_holds_and_the_rest_can_be_asked_for(write):
    talk = queried(write(orders(1500)), budget=8_000)
    ranges = re.search(r"of 1500 records, .*?: ([\d, -]+)", talk.text)[1]
    bounds = [[int(end) for end in part.split("-")] for part in ranges.split(", ")]
    assert ids(talk.text) == [number for ends in bounds for number in range(ends[0], ends[-1] + 1)]
    assert "left out here" not in talk.text

    def ask(lines):
        return talk.ask("ctx_decompress", {"ref": "r1", "lines": lines})

    assert ids(ask("rows 700-704")) == [700, 701, 702, 703, 704]
    assert ids(ask("State = 'open' AND total>4470")) == [1492, 1495, 1498]
    assert ids(ask("rows 1-30 and id~-2 and state!=open")) == [2, 20, 21, 23, 24, 26, 27, 29]
    assert "Town" not in ask("rows 1-9 fields id, total")


def test_pages_of_records_are_whole_json_and_add_up():
    talk, found = queried(json.dumps(orders(600)), budget=12_000), []
    for page in range(1, 99):
        note, _, table = talk.ask("ctx_decompress", {"ref": "r1", "lines": "rows 101-", "page": page}).partition("\n")
        assert tokens.count(table) <= 2_000
        found += json.loads(table)["rows"]
        if "For more" not in note:
            break
    assert page > 2
    assert found == [list(row.values()) for row in flat(orders(600))[100:]]


@pytest.mark.parametrize(
    ("arguments", "answer"),
    [
        (
            {"lines": "rows where colour=red"},
            "no record has the field 'colour'. The fields are id, state, total, buyer, buyer.town.",
        ),
        ({"lines": "the big ones"}, "ask for lines="),
        ({"lines": "state=open or state=paid"}, "ask for lines="),
        ({"lines": "total>99999"}, "[0 of 40 records match; total was compared with '99999', and has values such"),
        ({"lines": "rows 1-5", "page": 2}, "there is 1 page"),
        ({"lines": "row 2 fields buyer.town"}, '[{"buyer.town":"Town 14"}]'),
    ],
)
def test_a_request_for_records_gets_a_clear_answer(arguments, answer):
    assert answer in queried(json.dumps(orders(40))).ask("ctx_decompress", {"ref": "r1", **arguments})


def test_what_sql_tools_print_keeps_its_values_and_compares_as_people_would():
    day = datetime.date(2026, 1, 1)
    rows = [(n, f"O'Néill {n}", Decimal(f"{n}.10"), day + datetime.timedelta(n), None) for n in range(1, 901)]
    talk = queried(str(rows), "sql_db_query", budget=40_000)
    assert "of 900 records" in talk.text
    assert """(1,"O'Néill 1",Decimal('1.10'),datetime.date(2026, 1, 2),None),\n""" in talk.text
    answer = talk.ask("ctx_decompress", {"ref": "r1", "lines": "4>=2026-02-01 and 3<32.5 and 5=null fields 1"})
    assert answer == '[2 of 900 records match]\n[{"1":31},\n{"1":32}]'


def test_a_first_line_that_is_a_row_is_counted_as_one():
    text = "\n".join(delimited(orders(400), ",").split("\n")[1:])
    assert " of 400 records" in filter_output(text, "./export", room=1_000).text


def sales(sign=","):
    return [sign.join([f"shop {n % 7}", str(n), f"{n * 3}.50"]) for n in range(600)]


def in_psql():
    rows = (
        f" shop {n % 7} | {n:4} | {n * 3:7}.50 | "
        + ("call back+\n        |      |            | later" if n % 2 else "C++")
        for n in range(600)
    )
    return ["  shop  | sold |   total    |   note    ", "--------+------+------------+-----------", *rows, "(600 rows)"]


BOX = "+------+---+---+"
TABLES = {
    "years": (["shop,2023,2024", *sales()], "2023", "2024"),
    "months": (["Shop,2024-01,2024-02", *sales()], "2024-01", "2024-02"),
    "spaces": (["Shop Name, Units sold, Total (EUR)", *sales(", ")], "units SOLD", "Total (EUR)"),
    "repeated names": (["name,name,name", *sales()], "name#2", "name#3"),
    "no name": ([",sold,total", *sales()], "sold", "total"),
    "a title": (["Sales, by shop", "", "shop;sold;total", *sales(";"), "", "Source: the till"], "sold", "total"),
    "a padded title": (["Sales,,", ",,", "shop,sold,total", *sales()], "sold", "total"),
    "quoted lines": (
        ['"shop\nname",sold,total', *(f'"a\n\n{row}'.replace(",", '",', 1) for row in sales())],
        "sold",
        "total",
    ),
    "tabs": (["shop\tsold\ttotal", *sales("\t")], "sold", "total"),
    "psql": (in_psql(), "sold", "total"),
    "mysql": (
        [
            BOX,
            "| shop | sold | total |",
            BOX,
            *(f"| {row} |" for row in sales(" | ")),
            BOX,
            "600 rows in set (0.01 sec)",
        ],
        "sold",
        "total",
    ),
    "no header": (sales(), "2", "3"),
}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(("lines", "sold", "total"), TABLES.values(), ids=TABLES)
def test_a_table_has_as_many_records_as_its_author_meant(lines, sold, total, ending):
    text = "\n".join([*lines, ""]).replace("\n", ending)
    shown = filter_output(text, room=1_000).text
    assert " of 600 records" in shown
    assert f"of {total}: 539400.00" in rows_of(text, f"fields {total}", 1, 2_000)
    assert lines[0] in shown and lines[-1] in shown
    assert rows_of(text, f"rows {sold}>597", 1, 2_000).startswith("[2 of 600 records match]")


def test_a_cell_of_several_lines_is_fetched_and_matched_whole():
    answer = rows_of("\n".join(in_psql()), "rows 1-3 and note~later fields sold,note", 1, 2_000)
    assert answer == '[1 of 600 records match]\n[{"sold":"1","note":"call back\\nlater"}]'


def test_no_total_is_given_that_the_program_contradicts():
    assert "records" not in filter_output("\n".join([*in_psql()[:-1], "(450 rows)"]), room=1_000).text


def test_a_total_that_rests_on_a_guess_about_the_header_says_so():
    note = filter_output("\n".join(["Sales", "shop,2023,2024", *sales()]), room=1_000).text.partition("\n")[0]
    assert note.endswith("; line 2 is counted as the header]")


@pytest.mark.parametrize(
    ("values", "total"),
    [
        (["0.10", "0.20"], "90.00"),
        (["$1,200.00", "-$0.50"], "$359850.00"),
        (["7", "7", "n/a"], "4200 (of 600 numbers)"),
        (["$5", "£5"], None),
        (["1.200", "950"], None),
        (["1.200", "3.450"], None),
        (["1.200", "0.450"], "495.000"),
        (["1.200,50", "-0,25"], "360075,00"),
        (["1,5", "2"], None),
        (["00700", "12"], None),
        (["9 kg", "12"], None),
    ],
)
def test_a_column_is_summed_exactly_or_not_at_all(values, total):
    rows = [{"order_id": n, "value": value} for n, value in enumerate(values * 300)]
    sums = json.loads(filter_output(json.dumps(rows), room=500).text)["sums_of_all"]
    assert sums == ({"value": total} if total else {})


@pytest.mark.parametrize(
    ("field", "one", "other"),
    [
        ("Währung", "EUR", "JPY"),
        ("Währung", "Euro", "Yen"),
        ("w", "978", "392"),
        ("単位", "m2", "m3"),
        ("in", "", "yen"),
    ],
)
def test_amounts_in_different_units_are_not_added_up(field, one, other):
    rows = [{"amount": 7 if n % 3 else 1_000, field: one if n % 3 else other} for n in range(600)]
    sums = json.loads(filter_output(json.dumps(rows), room=500).text)["sums_of_all"]
    assert sums["amount"] == f"200000 where {field}={other}; 2800 where {field}={one}"


def test_a_sum_that_may_mix_many_units_is_only_given_on_request():
    rows = [{"Betrag": n + 7, "Münze": f"Taler {n % 30}", "Ort": "AB"[n % 2]} for n in range(900)]
    text = json.dumps(rows)
    assert json.loads(filter_output(text, room=500).text)["sums_of_all"] == {}
    assert "of Betrag: 13260;" in rows_of(text, "Münze=Taler 0 fields Betrag", 1, 100)
    assert "205650 where Ort=B (regardless of Münze; false if" in rows_of(text, "fields Betrag,Ort", 1, 100)


def test_a_log_of_amounts_in_different_units_has_no_sum():
    lines = (f"10:{n // 60:02}:{n % 60:02} INFO paid {n * 7}.20 in {(978, 392)[n % 2]}\n" for n in range(2_000))
    shown = filter_output("".join(lines), "./shop", room=500).text
    assert "2000 like this" in shown and "sum" not in shown


PARTS = [f"Lager {n},10" for n in range(300)]


@pytest.mark.parametrize(
    ("rows", "told"),
    [
        ([*PARTS, "Gesamt,3000"], "6000 (but 3000 equals the sum of the 300 values before it"),
        (["Gesamt,3000", *PARTS], "6000 (but 3000 equals the sum of the 300 values after it"),
        ([*PARTS, "Nord,3000", *PARTS[:9], "Süd,90"], "6180 (but 3000 equals the sum of the 300 values before it"),
        ([*PARTS, "Lager 300,2999"], "5999;"),
    ],
)
def test_a_sum_says_when_it_may_include_a_total(rows, told):
    assert f"of menge: {told}" in rows_of("\n".join(["ort,menge", *rows]), "fields menge", 1, 500)


def test_matches_that_fill_more_than_a_page_come_with_their_sums():
    assert "; sums over all matches, of total: 179700;" in rows_of(json.dumps(orders(600)), "state=open", 1, 500)


@pytest.mark.parametrize("write", FORMATS.values(), ids=FORMATS)
def test_records_are_whole_up_to_a_share_of_the_budget(write):
    text = write(orders(700))
    assert ids(queried(text, "bash", {"command": "./orders"}).text) == list(range(1, 701))
    assert " of 700 records" in queried(text, preset="lean").text


def test_a_data_file_is_exact_unless_there_is_no_room_for_it():
    small, large = (delimited(orders(count), ",") for count in (300, 3000))
    assert small in queried(small, "read_file", {"path": "orders.csv"}).text
    assert "of 3000 records" in queried(large, "read_file", {"path": "orders.csv"}).text
    assert large in queried(large, "read_file", {"path": "orders.txt"}).text


@pytest.mark.parametrize("write", [json.dumps, repr, markdown])
def test_without_tools_every_record_arrives(write):
    assert ids(queried(write(orders(1500)), tools=False).text) == list(range(1, 1501))


def test_addresses_that_follow_from_a_name_are_stated_once():
    people = [
        {"login": name, "page": f"https://hub.test/{name}"}
        | {part: f"https://api.hub.test/users/{name}/{part}" for part in ("repos", "stars", "teams", "keys")}
        for name in ("ada", "bo", "cy", "dee", "eve")
    ]
    people[3]["keys"] = "https://api.hub.test/elsewhere"
    table = json.loads(filter_output(json.dumps(people)).text)
    rows = [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]
    patterns = table["made_from_<column>"]
    assert list(patterns) == ["repos", "stars", "teams"]
    assert [
        row | {name: url.replace("<login>", row["login"]) for name, url in patterns.items()} for row in rows
    ] == people


def test_a_markers_lines_fetch_what_was_cut_though_a_header_comes_first():
    passes = [f"tests/test_a.py::test_{n} PASSED" for n in range(40)]
    output = "\n".join(
        ["Exit code: 0", "Wall time: 1", "Output:", "=== test session starts ===", *passes, "40 passed in 1.0s"]
    )
    talk = queried(output, "shell", {"command": "pytest -v"})
    lines = re.search(r"\[lines (\S+) cut", talk.text)[1]
    assert talk.ask("ctx_decompress", {"ref": "r1", "lines": lines}).split("\n") == passes


def test_a_range_of_lines_means_records_where_all_stand_on_one_line():
    talk = queried(json.dumps(orders(1500)))
    assert ids(talk.ask("ctx_decompress", {"ref": "r1", "lines": "700-702"})) == [700, 701, 702]


@pytest.mark.parametrize("write", [json.dumps, repr])
def test_pages_of_the_original_end_between_records(write):
    text = write([{"id": n, "note": "it's {a}, {b}, " * (n % 7), "total": n * 1001} for n in range(500)])
    talk, parts = queried(text, budget=12_000), []
    while "".join(parts) != text:
        answer = talk.ask("ctx_decompress", {"ref": "r1", "page": len(parts) + 1})
        parts.append(answer.partition("\n[Page")[0])
        assert re.search(r"\d}(, |])$", parts[-1])
    assert len(parts) > 2


@pytest.mark.parametrize(
    ("condition", "found"),
    [
        ("price>2600", "[34 of 900 records match]"),
        ("price<$10", "[3 of 900 records match]"),
        ("code>=A-0899", "[2 of 900 records match]"),
        ("id>1,000", "[0 of 900 records match; 900 more are left out, as there is no sure way to compare '1' with"),
        ("weight>5 and id<=20", "[0 of 900 records match; 20 more are left out"),
        ("day>01/06/2026 and id<=20", "[0 of 900 records match; 20 more are left out"),
    ],
)
def test_values_are_not_ordered_by_their_letters_where_that_may_be_wrong(condition, found):
    rows = [
        {
            "id": n,
            "price": f"${n * 3:,}.00",
            "code": f"A-{n:04}",
            "weight": f"{n} kg",
            "day": f"{n % 28 + 1:02}/01/2026",
        }
        for n in range(1, 901)
    ]
    assert (
        queried(json.dumps(rows)).ask("ctx_decompress", {"ref": "r1", "lines": f"rows {condition}"}).startswith(found)
    )


@pytest.mark.parametrize(
    ("value", "condition", "matches"),
    [
        ("00700", "=700", False),
        ("700", "=00700", False),
        ("00700", "!=700", True),
        ("00700", "=00700", True),
        ("12e3", "=12000", False),
        ("+4420", "=4420", False),
        ("inf", "=infinity", False),
        ("1.10", "=1.1", None),
        ("1.200", ">1000", None),
        ("1.200", "=1200", None),
        ("1.200", "=1.200", True),
        ("1.200", "<5000", True),
        (1.125, ">1000", False),
        ("aB3x", "=Ab3X", None),
        ("PAID", "=paid", True),
        ("100.00", "=100", True),
        ("$1,200.00", "=1200", True),
        (7.5, "=7.50", True),
        ({"code": 4}, "!=null", True),
        ({"town": "York"}, "~york", True),
        ("2026-02-01T10:00:00", "<=2026-02-01", True),
        ("2026-02-01T10:00:00", ">2026-02-01 11:00", False),
    ],
)
def test_a_value_matches_only_what_it_surely_is(value, condition, matches):
    answer = queried(json.dumps([{"v": value}])).ask("ctx_decompress", {"ref": "r1", "lines": f"rows v{condition}"})
    assert (None if "no sure way" in answer else answer.startswith("[1 of 1")) is matches


@pytest.mark.parametrize(
    ("heading", "between"),
    [
        (["day,EUR"], ["Konto 2 (USD),"]),
        (["day,EUR"], ["day,USD"]),
        (["|day|2024|", "|---|---|"], ["", "|day|2025|", "|---|---|"]),
    ],
)
def test_rows_of_a_second_table_do_not_pass_for_the_firsts(heading, between):
    row = "|a{0}|{0}.50|" if "|" in heading[0] else "a{0},{0}.50"
    text = "\n".join([*heading, *map(row.format, range(500)), *between, *map(row.format, range(500, 999))])
    shown = filter_output(text, room=500).text
    assert next(filter(None, between)) in shown and "summed" not in shown
    assert "headings of those after them: 501]" in shown
    assert "headings of those after them: 501]" in rows_of(text, "rows 600-601", 1, 500)


@pytest.mark.parametrize(
    ("value", "condition"),
    [
        ("2026-01-01T23:30:00-08:00", ">2026-01-02T00:00:00Z"),
        ("2026-01-01T23:30:00Z", "=2026-01-01"),
        ("£50", ">$10"),
        ("$5", "=£5"),
        ("1,200", "!=1200"),
        ("9,00 €", "=9"),
        ("high", ">=medium"),
    ],
)
def test_a_comparison_across_zones_currencies_notations_or_ranks_is_unsure(value, condition):
    assert "1 more are left out, as there is no sure way" in rows_of(
        json.dumps([{"v": value}]), f"v{condition}", 1, 500
    )
