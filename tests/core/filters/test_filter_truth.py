"""Shorter never means different: no filter makes up a value, hides one behind a count, or drops one unflagged."""

import json
import random
import re
import subprocess

import pytest

from ctxfold import filter_output
from ctxfold.filters.lines.trees import readable
from ctxfold.filters.output import LEAST_CAP

TOKEN = re.compile(r"\d+(?:\.\d+)*|[^\W\d_]+")
COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
MARKER = re.compile(
    r"\[(?:lines? \d|\d+ (?:lines?|characters|like this)|previous |these \d|all \d+ rows below|unless shown"
    r"|excerpts and|first of \d|the output in|text of an).*\]|<!-- .* -->"
    r'|"\(shown as a table\)":"[^"]*"'
)
# The words with which filters lay text out anew.
LAYOUT = {"at", "for", "error", "warning", "info", "columns", "rows", "in", "every", "row", "other", "keys", "key"}


def words(text):
    return set(TOKEN.findall(text))


def made_up(original, shown):
    """A commit's hash may be cut to its start, and escapes in JSON may be written out."""
    plain = COLOUR.sub("", original)
    known = words(plain) | words(re.sub(r"\\u[0-9a-f]{4}|\\[nt]", " ", plain)) | LAYOUT
    known |= words(" ".join(digest[:10] for digest in re.findall(r"\b[0-9a-f]{40}\b", plain)))
    return words(MARKER.sub(" ", COLOUR.sub("", shown))) - known


@pytest.mark.parametrize("lossless", [False, True])
def test_each_word_and_number_stands_in_the_original_or_a_marker(any_recording, lossless):
    output, command = any_recording
    assert made_up(output, filter_output(output, command, lossless=lossless).text) == set()


def test_output_that_is_not_flagged_lossy_keeps_every_number(any_recording):
    output, command = any_recording
    result = filter_output(output, command)
    if not result.lossy and "\r" not in output:  # a meter's earlier states are noise
        original = re.sub(r"(?m)^index [0-9a-f]+\.\.[0-9a-f]+.*", "", COLOUR.sub("", output))
        assert {word for word in words(original) if word[0].isdigit()} <= words(result.text)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.sampled
def test_a_cut_never_falls_inside_a_number(seed):
    rng = random.Random(seed)
    for count in (20_000, 250_000):
        text = " ".join(f"{rng.randrange(10**5, 10**9)}.{rng.randrange(10, 99)}" for _ in range(count))
        shown = filter_output(text, "./dump").text
        assert len(shown) < LEAST_CAP
        assert set(MARKER.sub(" ", shown).split()) <= set(text.split())


LINES = (
    "2026-03-01 10:{time} INFO job {n} finished, exit {a} after {b} tries",
    "10:{time} INFO batch={n} rejected={a} shard={b}",
    "Mar  1 10:{time} gate sshd: accepted key from 10.0.3.{a} port {b} session {n}",
    '{{"time":"10:{time}","level":"info","msg":"sent","id":{n},"retries":{a},"queue":{b}}}',
    "10:{time} ERROR upload {n} failed with code {a}\n  while writing part {b}",
    "processing item {n} of the manifest, waiting {a} on worker {b}",
)


@pytest.mark.parametrize("line", LINES)
@pytest.mark.parametrize("seed", range(5))
def test_each_value_of_a_field_with_few_values_is_shown(line, seed):
    rng = random.Random(seed)
    pools = [rng.sample(range(low, low + 99), rng.randint(2, 10)) for low in (600, 700)]
    columns = [rng.choices(pool, [rng.choice([1, 5, 90]) for _ in pool], k=500) for pool in pools]
    rows = [
        {"time": f"{n // 60:02}:{n % 60:02}", "n": n, "a": a, "b": b}
        for n, (a, b) in enumerate(zip(*columns, strict=True))
    ]
    text = "".join(line.format(**row) + "\n" for row in rows)
    shown = filter_output(text, "./work", room=1_000).text
    assert len(shown) < len(text) / 2
    assert made_up(text, shown) == set()
    assert {str(value) for column in columns for value in column} <= set(re.findall(r"\d+", shown))


def log(entry):
    """Of a log that does not fit."""
    lines = (f"10:{n // 60:02}:{n % 60:02} INFO {'warehouse.' * 11} {entry(n)}\n" for n in range(200))
    return filter_output("".join(lines), "./work", room=1_000).text.replace(f"{'warehouse.' * 11} ", "")


def test_a_count_says_how_its_entries_differ():
    shown = log(lambda n: f"job {n} finished, exit {137 if n % 8 == 5 else 0}")
    assert "exit 0 [200 like this, differing in: time; job 0 to 199; exit 0 ×175, 137 ×25]" in shown
    assert "job 5 finished, exit 137\n" in shown


@pytest.mark.parametrize(
    ("entry", "remark"),
    [
        (lambda n: f"freezer at -{n % 30 + 5}.5 C", "at -34.5 to -5.5, sum -3900.0]"),
        (lambda n: f"loss .{n + 100}", "loss .100 to .299]"),
        (lambda n: f"client version 1.{n % 25}", "version (25 values)]"),
    ],
)
def test_a_range_holds_the_values_as_they_were(entry, remark):
    assert remark in log(entry)


def test_a_duration_in_a_log_without_times_is_no_clock():
    text = "".join(f"INFO backup took {'03:10:44' if n == 90 else '00:00:02'} for disk {n}\n" for n in range(200))
    assert "took 03:10:44 for disk 90\n" in filter_output(text, "./work").text


@pytest.mark.parametrize("command", [None, "grep order app.log"])
@pytest.mark.parametrize(
    "start", ["2026/01/02 10:15:{:02}", "02/01/2026 10:{:02}: Ann:", "10.0.0.1 - - [10/Oct/2026:13:55:{:02} +0000]"]
)
def test_a_time_is_not_taken_for_a_file_and_a_line(start, command):
    text = "".join(f"{start.format(n)} order {n} shipped\n" for n in range(40))
    assert filter_output(text, command).text == text


def test_records_that_end_in_a_carriage_return_are_no_meter():
    text = "".join(f"OBX|{n}|NM|Blood pressure||{110 + n}/{70 + n}|mmHg\r" for n in range(30))
    assert filter_output(text).text == filter_output(text, "./export", lossless=True).text == text
    assert filter_output(text, "./export").text == text
    printed = filter_output(text * 30, "./export", room=1_000)
    assert printed.lossy and printed.text.startswith("[899 overwritten lines cut]")


def test_many_exceptions_to_a_usual_value_are_given_as_a_range():
    assert "rejected 0 ×180, else 37 to 227, sum 2640]" in log(
        lambda n: f"import done, rejected={30 + n if n % 10 == 7 else 0}"
    )


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (lambda n: f"query took 0.{n % 40 + 10:03}s", "query took 45.2s"),
        (lambda n: f"query took 0,{n + 100}s", "query took 45,2s"),
        (lambda n: f"paid out 1,{n + 100} EUR", "paid out 9,000,000 EUR"),
        (lambda n: f"balance moved by -{n + 100}", "balance moved by -900000"),
        (lambda n: "backup took 00:00:02", "backup took 03:10:44"),
        (lambda n: "licence valid until 2031-01-01", "licence valid until 2020-01-01"),
    ],
)
def test_the_one_odd_entry_stays(usual, odd):
    assert f"INFO {odd}\n" in log(lambda n: odd if n == 90 else usual(n))


def page(body):
    html = f"<!doctype html><html><style>{'a{color:red}' * 900}</style><p>{'Parcels are weighed. ' * 12}</p>{body}"
    return filter_output(html).text.split("\n", 2)[2].strip()


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("10<sup>6</sup> H<sub>2</sub>O", "10<sup>6</sup> H<sub>2</sub>O"),
        ("$49<span class=cents>99</span> <b>W</b>ord", "$49 99 Word"),
        ("<del>100</del><ins>80</ins>", "<del>100</del><ins>80</ins>"),
        ('<span style="text-decoration:line-through">9</span> <s>8</s>', "<del>9</del> <del>8</del>"),
        ("<table><tr><td><td><td>SSO</table>", "| | | SSO |"),
        (
            "<table><tr><td rowspan=2>a|b<td colspan=2><p>c<p>d<tr><td>e<td>f</table>",
            "| a\\|b | c d | ← |\n| ↑ | e | f |",
        ),
        ('<table><tr><td>SSO<td><svg aria-label="no"><path/></svg></table>', "| SSO | [image: no] |"),
        (
            '<p hidden>a<p>b<div style="display: none"><div>c</div>d</div>e',
            "<hidden>a</hidden>\nb\n<hidden>c</hidden>\n<hidden>d</hidden>\ne",
        ),
        ("<input type=checkbox checked disabled>Gift", "[input type=checkbox checked disabled] Gift"),
        ("<select><option>S<option selected>M</select>", "[select] [option] S [option selected] M"),
        ("<ol start=4><li>a<li value=9>b<li>c</ol>", "4. a\n9. b\n10. c"),
        ("<ol reversed><li>a<li>b</ol>", "2. a\n1. b"),
        ("<ol type=i start=9><li>a<li>b</ol><ol style='list-style: upper-alpha'><li>c</ol>", "ix. a\nx. b\nA. c"),
        ("<template x-if=open><p>Contains sesame</template>", "<hidden>Contains sesame</hidden>"),
        ("<div><div class=cm-line>if a:</div><div class=cm-line>    b()</div></div>", "if a:\n    b()"),
        ("<code>if a:<br>  b()<br>c()</code>", "if a:\n  b()\nc()"),
        ("<p>if a:<br>\n&nbsp; &nbsp; b()<br>\nc()", "if a:\n    b()\nc()"),
        ('<p class="strike-price">150<p class="old a-text-strike">9', '150\n<span class="a-text-strike">9</span>'),
        ('<div hidden id="S:0">Sold out</div><p hidden="until-found">No returns', "Sold out\nNo returns"),
        ('<p class="alert d-none">Failed<p class="hidden md:block">Menu', '<span class="d-none">Failed</span>\nMenu'),
        ('<table><tr><td>SSO<td><i class="fa fa-check"></i><td></table>', "| SSO | [image: fa-check] | |"),
        ("<ul><li>a<ol><li>b<ul><li>c</ul></ol><li>d</ul>", "- a\n  1. b\n    - c\n- d"),
        ("<pre>if a:\n\n    <b>b</b></pre>", "```\nif a:\n\n    b\n```"),
        ("<pre><i class=lineno>9</i>30 2 *\n<i class=lineno>10</i>  5 4</pre>", "```\n9│30 2 *\n10│  5 4\n```"),
        ("<pre><b>1</b>if a:\n<b>2</b>    go()</pre>", "```\n1│if a:\n2│    go()\n```"),
        ("<pre><b>7</b><b>30</b> 2 *</pre>", "```\n7│30 2 *\n```"),
        ("<pre><b>1</b> egg\n<b>2</b> figs\n<b>10</b>px</pre>", "```\n1 egg\n2 figs\n10px\n```"),
        (
            "<pre><div>a # no</div>\r\n<div>  b</div><span class=line>c</span>d<br><br>e</pre>",
            "```\na # no\n  b\nc\nd\n\ne\n```",
        ),
        ("<table><tr><td><pre>1\n2</pre><td><pre>a # no\n  b</pre></table>", "```\na # no\n  b\n```"),
        ("<table><tr><th>Do<th>How<tr><td>x<td><pre>a # no\n  b</pre></table>", "| Do | How |\n| x | a # no<br>  b |"),
        (
            "<table><tr><td>1<td class=blob-code>if a:<tr><td>2<td class=blob-code>  b</table>",
            "| 1 | if a: |\n| 2 |   b |",
        ),
        ('<div style="white-space: pre-wrap">a # no\n  b</div>', "a # no\n  b"),
        ("<math><mfrac><mrow><mi>a</mi><mo>+</mo><mn>1</mn></mrow><mi>c</mi></mfrac></math>", r"$\frac{a + 1}{c}$"),
        ("<math><msup><mi>e</mi><mrow><mn>2</mn><mi>x</mi></mrow></msup><mi>y</mi></math>", "${e}^{2 x} y$"),
        (
            "<math><mroot><mi>x</mi><mn>3</mn></mroot><msqrt><mi>a</mi><mi>b</mi></msqrt></math>",
            r"$\sqrt[{3}]{x} \sqrt{a b}$",
        ),
        ("<math><mfrac linethickness=0><mi>n</mi><mi>k</mi></mfrac></math>", r"${{n} \atop {k}}$"),
        ("<math><menclose><mi>a</mi><mi>b</mi></menclose></math>", r"$\menclose{a}{b}$"),
        (
            "<span><span><math><semantics><mi>x</mi><annotation encoding=application/x-tex>a/b</annotation></semantics>"
            "</math></span><span aria-hidden=true>ba</span></span>",
            "$a/b$",
        ),
        ('<script type="math/tex">x^{2n}</script>', "$x^{2n}$"),
        ("<div hidden><h2>Nuts</h2><ul><li>pecan</ul></div>", "## <hidden>Nuts</hidden>\n- <hidden>pecan</hidden>"),
        ("<div hidden><pre>rm x</pre></div>", "<hidden>the code below</hidden>\n```\nrm x\n```"),
        (
            "<table><tr><td>a<td hidden>b<td>c<tr hidden><td>d<td>e</table>",
            "| a | c <hidden>b</hidden> |\n| <hidden>d | e</hidden> |",
        ),
        (
            "<table><thead><tr><th rowspan=3>Drug<th>Dose<tbody><tr><td rowspan=0>a<td>1<tr><td>2</table>",
            "| Drug | Dose |\n| a | 1 |\n| ↑ | 2 |",
        ),
        (
            "<table><form><tr><th>Debit<th>Credit</tr></form><tr><form><td></td></form><td>2</table>",
            "[form]\n| Debit | Credit |\n| | 2 |\n[form]",
        ),
        (
            "<div role=row><div role=cell>Rent</div><div role=cell></div><div role=cell>50</div></div>",
            "| Rent | | 50 |",
        ),
        ("<table><tr><td>Rooms<td>1<br>200</table>", "| Rooms | 1<br>200 |"),
        (
            "<table><tr><td>Wifi<td><img src=/i/nein.png?v=2><td><i class='fa fa-ban'></i></table>",
            "| Wifi | [image: nein.png] | [image: fa fa-ban] |",
        ),
        ("<ul><li> <i class=icon-no></i>Breakfast<li><i>Pool</i></ul>", "- [image: icon-no] Breakfast\n- Pool"),
        ("<span aria-label='2 of 5'>★★★★★</span>", "★★★★★ [2 of 5]"),
        ("<select><optgroup label=Economy><option>90</select>", "[select] [optgroup label=Economy] [option] 90"),
        ("<del><p>Free returns</p><p>Free parking</p></del>", "<del>Free returns</del>\n<del>Free parking</del>"),
        ("<ol><li>a<li hidden>b<li>c</ol>", "1. a\n- <hidden>b</hidden>\n2. c"),
        ('<table><tr><td>Call<td class="strike">150</table>', '| Call | <span class="strike">150</span> |'),
    ],
)
def test_a_page_means_what_it_meant(body, text):
    assert page(body) == text


@pytest.mark.parametrize("options", [["--color-words"], ["--word-diff=color"], ["--color-words=."]])
@pytest.mark.parametrize("change", ["timeout = 60", "timeout = 30 60", "timeout ="])
def test_a_diff_that_speaks_in_colour_keeps_it(tmp_path, options, change):
    lines = [f"setting_{n} = {'a long and unremarkable value ' * 4}" for n in range(6)]
    for name, line in (("old", "timeout = 30"), ("new", change)):
        (tmp_path / name).write_text("\n".join([*lines[:3], line, *lines[3:]]))
    command = ["git", "diff", "--no-index", *options, "old", "new"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stdout
    assert len(output) > 600
    for told in (" ".join(command), "git wd", None):
        assert filter_output(output, told).text == output


def test_words_that_the_cursor_set_apart_stay_apart():
    link = "\x1b]8;;https://example.com/r/7\x1b\\report\x1b]8;;\x1b\\"
    shown = filter_output("".join(f"\x1b[1m{n}\x1b[4C20\x1b[30G7 {link}\n" for n in range(30)), "./table").text
    assert shown.startswith("0 20 7 report (https://example.com/r/7)\n")


@pytest.mark.parametrize(
    "lines",
    [
        [f"{n}|{n * 7 % 100}%|{n * 3}" for n in range(90)],
        [f"epoch {n}: 100%|##########| 50/50 [00:01, loss=0.{90 - n}]" for n in range(30)],
        ["[", *(f"        {n}" for n in range(90))],
        ["USER PID TERM COMMAND", *(f"dev  {n} {'tty1' if n % 9 else '':4} sh work.sh" for n in range(100, 140))],
    ],
    ids=["rows with percentages", "finished meters", "numbers in a bracket", "an empty cell"],
)
def test_data_that_resembles_noise_stays(lines):
    assert filter_output("\n".join(lines), "./report").text == "\n".join(lines)


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"✓ Feature number {n} is included in the plan\n" for n in range(30)) + "Includes 3 tests a year",
        "".join(f"Fetching https://example.com/{n}: {n * 37} rows\n" for n in range(30)),
    ],
)
def test_no_guess_costs_a_line_of_a_tools_data_or_one_that_cannot_be_fetched(text):
    assert filter_output(text).text == filter_output(text, "./report", lossless=True).text == text


def test_a_test_report_keeps_a_case_that_did_not_pass():
    cases = [
        f'<testcase name="case{n}" status="run" result="{"suppressed" if n == 9 else "completed"}"/>' for n in range(30)
    ]
    assert cases[9] in filter_output(f"<testsuite>{''.join(cases)}</testsuite>", "cat report.xml").text


def test_without_tools_no_record_or_character_of_data_goes():
    rows = [{"id": n, "text": "word " * 700} for n in range(300)]
    result = filter_output(json.dumps(rows, indent=2), lossless=True)
    table = json.loads(result.text)
    assert (table["rows"], table["in_every_row"]["text"]) == ([[n] for n in range(300)], "word " * 700)
    assert not result.lossy


def test_the_text_of_a_tree_keeps_what_is_struck_out_and_whose_state_is_whose():
    tree = [
        "- listitem [ref=e1]:",
        "  - checkbox [checked] [ref=e2]",
        '  - checkbox "Gift" [ref=e3]',
        "  - deletion [ref=e4]: EUR 90",
        "  - text: EUR 60, not checked yet",
    ]
    assert [line.text for line in readable(tree)] == [
        'checkbox [checked] | checkbox "Gift" | <del>EUR 90</del> | EUR 60, not checked yet'
    ]


def test_a_file_that_two_searches_name_is_counted_once():
    names = [f"src/main/java/shop/orders/{name}.java" for name in ("Cart", "Order", "Invoice")]
    hits = "".join(f"{name}:{line}:    int {word};\n" for word in ("net", "tax") for name in names for line in range(9))
    text = filter_output(hits, "grep -rn net src; grep -rn tax src").text
    assert text.startswith("[these 3 files are under src/main/java/shop/]")


def test_a_counted_entry_that_came_last_is_still_shown_last():
    states = ["active", "suspended"] * 60 + ["active"]
    text = "".join(f"10:00:00.{n:03} INFO the subscription is now {state}\n" for n, state in enumerate(states))
    shown = filter_output(text + "INFO a mail was sent\n" * 3).text
    assert "like this" in shown and shown.rindex("active") > shown.rindex("suspended")


def test_an_element_that_a_record_repeats_is_not_summed_by_its_last_value():
    orders = "".join(f"<order><price>{n}.50</price><price>9.00</price></order>" for n in range(900))
    shown = filter_output(f"<orders>{orders}</orders>", room=500).text
    assert "of 900 records" in shown and "sum of" not in shown


@pytest.mark.parametrize(
    "lines",
    [
        ["OUR REFUND POLICY", *(f"No refunds on class {n} are given after thirty days" for n in range(30))],
        ["ACCOUNT         BUDGET    SPENT", *(f"{'  ' * (n % 3) + 'Travel':16}{n:<10}{n * 7}" for n in range(40))],
        ["PID    TIME     CMD", *(f"{n:<7}0:{n:02}     {'  ' * (n % 5 == 1)}sh work.sh" for n in range(40))],
    ],
    ids=["sentences under a title", "accounts and their parts", "processes and their children"],
)
def test_a_table_is_not_made_of_sentences_and_keeps_its_outline(lines):
    assert filter_output("\n".join(lines)).text == "\n".join(lines)


def test_a_tree_keeps_whose_part_and_whose_remark_is_whose():
    teams = [f"├── Team {n} of the northern region" for n in range(12)]
    split = "\n".join(["Org", *teams, "│   on leave", *(f"│   ├── Member {n} of that team" for n in range(12))])
    assert filter_output(split).text == split
    whole = "\n".join(["Org", *teams, *teams, "└── Ada (on leave)"])
    assert filter_output(whole).text.endswith("region\n  Ada (on leave)")


def test_a_line_from_the_middle_of_a_long_report_keeps_its_heading():
    findings = "".join(f"  finding {n} is as it should be\n" for n in range(300))
    sections = [
        f"Patient {name}\n{findings}" + "  cannot walk\n" * (name == "Cy") + findings
        for name in ("Al", "Bo", "Cy", "Di")
    ]
    shown = filter_output("".join(sections), room=500).text
    assert re.findall(r"Patient \w+|cannot walk", shown) == ["Patient Al", "Patient Cy", "cannot walk", "Patient Di"]


@pytest.mark.parametrize(
    "record",
    ["Bed {n}: SpO2 {share}%\r", "OBX|{n}|NM|2708-6^SpO2||{share}|%|at 10:{n:02}|N|||F\r"],
    ids=["plain", "HL7"],
)
def test_readings_in_percent_are_no_meter(record):
    text = "".join(record.format(n=n, share=90 + n % 11) for n in range(55))
    assert filter_output(text).text == text
