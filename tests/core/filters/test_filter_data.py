import csv
import io
import json
from xml.etree import ElementTree

import pytest
import yaml

from ctxfold import filter_output


def orders(count):
    rows = [{"id": f"o-{n}", "state": "paid", "cents": 100 + n % 50, "note": f"ship to dock {n}"} for n in range(count)]
    rows[count // 2]["state"] = "payment_failed"
    return rows


def test_an_ordinary_result_keeps_every_record_with_keys_stated_once():
    result = filter_output(json.dumps(orders(200), indent=2))
    table = json.loads(result.text)
    assert [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]] == orders(200)
    assert not result.lossy


@pytest.mark.parametrize("write", [json.dumps, lambda rows: "\n".join(map(json.dumps, rows))])
def test_a_large_result_is_a_sample_that_says_so(write):
    result = filter_output(write(orders(1000)), "curl api", room=5_000)
    sample = json.loads(result.text)
    assert sample["note"].startswith("a sample, ")
    assert "of 1000 records" in sample["note"]
    assert sample["counts_in_all"]["state"] == {"paid": 999, "payment_failed": 1}
    assert ["o-500", "payment_failed", 100, "ship to dock 500"] in sample["sample"]["rows"]
    assert sample["sums_of_all"] == {"cents": "124400 where state=paid; 100 where state=payment_failed"}
    assert result.lossy


def test_lossless_never_samples():
    result = filter_output(json.dumps(orders(1000)), "curl api", lossless=True)
    assert len(json.loads(result.text)["rows"]) == 1000
    assert not result.lossy


def test_numbers_stay_as_written():
    numbers = ["1.10", "1e400", "12345678901234567890123", "-0"]
    text = "[\n" + ",\n".join(f"        {number}" for number in numbers * 20) + "\n]"
    assert filter_output(text).text == f"[{','.join(numbers * 20)}]"


def test_a_repeated_key_is_not_lost():
    text = "{\n" + ",\n".join(f'    "key": "value {n}"' for n in range(50)) + "\n}"
    assert filter_output(text).text == text


def test_json_among_other_lines():
    body = json.dumps(orders(20), indent=2)
    text = filter_output(f"Warning: token expires soon\n{body}\ndone\n", "./orders").text
    assert text == f"Warning: token expires soon\n{filter_output(body).text}\ndone\n"


def test_json_that_breaks_off_loses_only_its_padding():
    start = json.dumps(orders(20), indent=4).partition("dock 15")[0]
    tight = json.dumps(orders(20), separators=(",", ":")).partition('"note":"ship to dock 15')[0]
    assert filter_output(start).text == f'{tight}\n        "note": "ship to '


def test_wrapped_yaml_strings_mean_the_same():
    value = {"tools": [{"name": f"t{n}", "help": '\n   Reads a "file"  \\ from disk.\t \n' * 12} for n in range(3)]}
    text = filter_output(yaml.dump(value)).text
    assert yaml.safe_load(text) == value
    assert text.count("\n") == 7


def as_csv(rows, **options):
    out = io.StringIO()
    writer = csv.DictWriter(out, rows[0], **options)
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


@pytest.mark.parametrize("delimiter", ",;\t")
def test_csv_is_whole_or_a_sample_of_its_own_rows(delimiter):
    small, large = (as_csv(orders(count), delimiter=delimiter, lineterminator="\n") for count in (90, 1000))
    assert filter_output(small, "./export").text == small
    note, *rows, counts, sums = filter_output(large, "./export", room=5_000).text.splitlines()
    assert "of 1000 records" in note
    assert set(rows) < set(large.splitlines())
    assert any("payment_failed" in row for row in rows)
    assert "paid (999)" in counts
    assert sums == "[cents, summed over all records: 124400 where state=paid; 100 where state=payment_failed]"


@pytest.mark.parametrize("ending", ["\r", "\r\n"])
def test_rows_are_not_overwritten_by_their_line_ends(ending):
    text = as_csv([{"id": n, "day": f"1/{n}", "share": f"{n}%"} for n in range(90)], lineterminator=ending)
    assert filter_output(text, "./export").text.splitlines() == text.splitlines()


def test_a_test_report_keeps_its_failure_and_stays_xml():
    passes = '  <testcase classname="crate" name="loads"/>\n' * 30
    failure = '  <testcase name="weighs"><failure message="41 != 42">trace</failure></testcase>\n'
    text = filter_output(f'<testsuite tests="61">\n{passes}{failure}{passes}</testsuite>', "cat report.xml").text
    assert [case.get("name") for case in ElementTree.fromstring(text)] == ["weighs"]
    assert text.count("30 passing testcase elements cut") == 2


def test_a_page_becomes_its_text_links_and_fields():
    page = (
        f"<!doctype html><html><style>{'a{color:red}' * 900}</style><h1>Tariffs</h1><p>{'Parcels are weighed. ' * 12}"
        '<a href="/rates">Rates</a></p><pre>if a:\n    b</pre><input name="q"><script>track()</script></html>'
    )
    text = filter_output(page, "curl localhost").text
    assert all(part in text for part in ("# Tariffs", "[Rates](/rates)", "if a:\n    b", "[input name=q]"))
    assert "color" not in text
    assert "track" not in text
    assert filter_output(page, "cat index.html").text == filter_output(page, lossless=True).text == page


def test_a_table_keeps_empty_cells_and_states_a_constant_column_once():
    rows = [("NAME", "ZONE", "PORTS", "STATUS")] + [(f"web-{n}", "west", "80" * (n % 2), "Up 2 h") for n in range(20)]
    text = filter_output("".join(f"{a:14}{b:14}{c:14}{d}\n" for a, b, c, d in rows), "docker ps").text
    assert text.splitlines() == ["[all 20 rows below: ZONE=west]", *(f"{a}\t{c}\t{d}" for a, _, c, d in rows)]


@pytest.mark.parametrize("gap", ["", "\n... [400 lines truncated] ...\n", "\nNot ready:"])
def test_a_table_that_goes_on_after_a_gap_keeps_its_columns(gap):
    def lines(rows):
        return "".join(f"{a:14}{b:14}{c:14}{d}\n" for a, b, c, d in rows)

    first = lines([("NAME", "ZONE", "STATUS", "AGE")] + [(f"web-{n}", "west", "Up", n) for n in range(20)])
    output = f"{first}{gap}\n{lines([('db-1', 'east', 'Pending', 3)])}"
    assert filter_output(output, "./report").text == output


def test_a_table_that_does_not_fit_is_described_truly():
    rows = [("NAME", "ZONE", "STATUS", "AGE")]
    rows += [(f"web-{n}", "west", "Pending" if n == 5_000 else "Up", n) for n in range(9_000)]
    original = [f"{a:14}{b:14}{c:14}{d}" for a, b, c, d in rows]
    shown = filter_output("\n".join(original), "./report").text.splitlines()
    assert shown[:2] == ["[all 9000 rows below: ZONE=west]", "NAME STATUS AGE"]
    at = next(at for at, line in enumerate(shown) if " cut" in line)
    first, last = map(int, shown[at].split()[1].split("-"))
    assert [original[n].split()[0] for n in (first - 2, last)] == [shown[n].split()[0] for n in (at - 1, at + 1)]


def test_hits_that_a_tool_put_under_headings():
    hits = "".join(f"  Line {n}: \tweigh(crate{n});\n\n" for n in range(1, 30))
    text = filter_output(f"Found 29 matches\n/app/a.ts:\n{hits}").text
    assert text == "Found 29 matches\n/app/a.ts:\n" + "".join(f"{n}:\tweigh(crate{n});\n" for n in range(1, 30))
