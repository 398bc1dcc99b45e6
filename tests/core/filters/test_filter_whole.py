"""What fits loses nothing but recognised noise, and a new layout says that it is one."""

import json
import random
import subprocess

import pytest

from ctxfold import filter_output

LINES = {
    "a time and a level": "2026-03-01 10:{time} INFO payment {n} of {amount} EUR settled",
    "fields": "time=10:{time} level=info msg=paid order={n} cents={cents} payer=p{cents}@example.test",
    "JSON Lines": '{{"time":"10:{time}","level":"info","msg":"Zahlung","nr":{n},"betrag":{amount}}}',
    "requests": '10:{time} INFO "POST /pay/{n} HTTP/1.1" 201 charged {amount}',
    "appointments": "10:{time} NOTICE booking moved to 11:{time}",
    "no level": "2026-03-01 10:{time} parcel {n} delivered",
    "refusals": "10:{time} ERROR card {cents} declined for {amount}",
    "references": "10:{time} INFO order {cents:x}fe{cents:x} shipped",
    "words of activity": "Processing refund {n}: credited {amount} to the account, done",
    "like passes": "inspection of lift {cents}: ok",
    "like Robot Framework": "| brake {cents} | PASS |",
    "like an install": "Fetching invoice {n} for {amount}",
}


@pytest.mark.parametrize("command", [None, "./report", "cat shop.log", "docker logs shop"])
@pytest.mark.parametrize("line", LINES.values(), ids=LINES)
def test_records_that_look_like_noise_all_stay(line, command):
    cents = random.Random(0).sample(range(1_000, 99_999), 180)
    lines = [line.format(time=f"{n // 60:02}:{n % 60:02}", n=n, cents=c, amount=c / 100) for n, c in enumerate(cents)]
    text = "\n".join([*lines, "180 tests"])
    assert filter_output(text, command).text == text


def test_a_log_loses_its_requests_and_heartbeats_and_keeps_the_payments_among_them():
    payments = [f"10:00:{n:02} INFO paid {n * n + 7}.20 EUR" for n in range(60)]
    noise = '10:00:{0:02} INFO "GET /cart/{1} HTTP/1.1" 200\n10:00:{0:02} DEBUG poll took {1}ms, 0 waiting'
    shown = filter_output("\n".join(f"{paid}\n{noise.format(n, n * 7)}" for n, paid in enumerate(payments)), "./shop")
    assert all(paid in shown.text for paid in payments)
    assert shown.text.count("[60 like this") == 2


def test_warnings_that_are_shown_once_keep_every_name():
    names = ["flask", "six", "rich", "attrs", "idna", "click", "typer"]
    text = "".join(
        f"Collecting {name}\nWARNING: Location 'file:///wheels/{name}/' is ignored, as it is no folder.\n"
        for name in names
    )
    assert f"in which flask is: {' '.join(names[1:])}]" in filter_output(text, "pip install .").text


PEOPLE = [{"identifier": n, "first_name": f"N{n}", "is_registered": n % 2 == 0, "postal_code": n} for n in range(12)]


@pytest.mark.parametrize(
    ("text", "original"),
    [
        (json.dumps(PEOPLE), "a list of objects"),
        (json.dumps([{"at": n, "who": one} for n, one in enumerate(PEOPLE)]), "a list of objects, nested at the dots"),
        ("\n".join(map(json.dumps, PEOPLE)), "a series of separate JSON documents"),
        (json.dumps(dict(enumerate(PEOPLE))), "an object that holds an object under each (key)"),
        (json.dumps([PEOPLE] * 3), "a list of lists of objects, numbered in (list)"),
    ],
    ids=range(5),
)
@pytest.mark.parametrize("lossless", [False, True])
def test_a_table_says_what_the_original_was(text, original, lossless):
    table = json.loads(filter_output(text, lossless=lossless).text)
    assert next(iter(table.items())) == ("(shown as a table)", f"the original is {original}")


def test_json_that_is_no_table_keeps_its_shape():
    records = [{"a rather long name for a key, as some have": n} for n in range(3)]
    value = {"by_name": dict(zip("abc", records, strict=True)), "lists": [[one] for one in records]}
    assert json.loads(filter_output(json.dumps(value, indent=4)).text) == value


@pytest.mark.parametrize("lossless", [False, True])
def test_a_patch_stays_one_that_git_applies(tmp_path, lossless):
    def git(*arguments, text=None):
        done = subprocess.run(
            ["git", *arguments], cwd=tmp_path, input=text and text.encode(), capture_output=True, check=True
        )
        return done.stdout.decode()

    def write(names, rate):
        for name in names:
            (tmp_path / name).write_bytes(f"# {name}\n{f'{name} = 1{chr(10)}' * 20}RATE = {rate}\r\nend".encode())

    git("init", "-q")
    changed = ["a.py", "c.py", "e.py", "g h.py", "i.py", "k.py", "ü.py"]
    write([*changed, "b.py", "d.sh", "gone.py"], 1)
    git("add", ".")
    before = git("write-tree").strip()
    write([*changed, "j.sh"], 2)
    (tmp_path / "b.py").rename(tmp_path / "b2.py")
    (tmp_path / "gone.py").unlink()
    (tmp_path / "f.bin").write_bytes(bytes(range(9)))
    for name in ("d.sh", "j.sh"):
        (tmp_path / name).chmod(0o755)
    git("add", ".")
    after, patch = git("write-tree"), git("diff", "--cached", "--binary", before)
    shown = filter_output(patch, "git diff", lossless=lossless).text
    assert (shown == patch) == lossless
    git("read-tree", before)
    git("apply", "--cached", text=shown)
    assert git("write-tree") == after


def test_payments_that_do_not_fit_are_counted_with_their_sum():
    text = "".join(f"10:{n // 60:02}:{n % 60:02} INFO payment {n} of {n % 50 * 3}.10 EUR\n" for n in range(1000))
    counted = "[1000 like this, differing in: time; payment 0 to 999; of 0.10 to 147.10, sum 73600.00]"
    assert counted in filter_output(text, "./pay", room=1_000).text


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize("command", [None, "./inspect"])
@pytest.mark.parametrize("line", ["  ✓ Brake {}: worn to 3 mm", "PASS Brake {}, worn to 3 mm", "Car > brake {} PASSED"])
@pytest.mark.parametrize(
    "ending",
    ["  14 passed", "  14 tests passed", "  14 passing", "Tests: 14", " Tests 14 passed", "14 tests completed"],
)
def test_a_checklist_is_no_test_run(line, ending, command, lossless):
    text = "\n".join([*(line.format(n * n) for n in range(40)), ending])
    assert filter_output(text, command, lossless=lossless).text == text


@pytest.mark.parametrize("command", [None, "make inspect", "npm run report", "docker logs shop"])
@pytest.mark.parametrize("line", ["checking valve {}... leaks", "Fetching invoice-{} (overdue, 50 EUR)"])
def test_a_programs_findings_are_no_steps_of_an_install(line, command):
    text = "\n".join(["Successfully installed the boiler", *(line.format(n * n) for n in range(40))])
    assert filter_output(text, command).text == text


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("".join(f"✓ order {n * n} refunded\n" for n in range(40)), "./refund test"),
        ("".join(f"Glucose of sample {n * n} ok\n" for n in range(40)), "./blood-test 17"),
        ("<testsuite>" + "".join(f'<testcase name="b{n}" urteil="defekt"/>' for n in range(40)) + "</testsuite>", None),
    ],
)
def test_a_name_alone_makes_no_passing_tests(text, command):
    assert filter_output(text, command).text == text
