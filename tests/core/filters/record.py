"""Record the fixtures in recorded/ by running real tools: python tests/core/filters/record.py [NAME ...]

Each tool must be on PATH. A fixture's first line is its command, and the rest is what that printed.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

NOUNS = ("parcel", "depot", "route", "driver", "label", "tariff")
CASES = [f"{noun}_{verb}" for noun in NOUNS for verb in ("loads", "saves", "sorts", "merges", "rejects_error")]


def each(template, names=CASES):
    return "".join(template.replace("NAME", name) + "\n" for name in names)


def per_noun(path, text):
    return {path.replace("NAME", noun): text.replace("NAME", noun) for noun in NOUNS}


def script_tests(opening, call, equal):
    passing = each(f"{call}('NAME', (t) => {{ {equal.format(1, 1)} }});")
    failing = f"{call}('weighs the crate', (t) => {{ console.log('scale reads 41'); {equal.format(41, 42)} }});"
    return f"{opening}\n{passing}{failing}\n"


PYTEST = {
    "test_crate.py": each("def test_NAME(): pass")
    + "def test_FAIL_safe(): pass\n"
    + "def test_prints():\n    for n in range(20): print(f'replica {n} ... ok')\n"
    + "def test_weighs(): assert 41 == 42, 'scale is off'\n"
}
UNITTEST = {
    "test_crate.py": "import unittest\nclass Crate(unittest.TestCase):\n"
    + each("    def test_NAME(self): pass")
    + "    def test_prints(self): print('scale reads 41', flush=True)\n"
    + "    def test_weighs(self): self.assertEqual(41, 42)\n"
}
NODE = {
    "a.test.js": script_tests(
        "const test = require('node:test'), assert = require('node:assert');", "test", "assert.equal({}, {});"
    )
}
CARGO = {"Cargo.toml": '[package]\nname = "crates"\nversion = "0.1.0"\nedition = "2021"\n'}
GO = {"go.mod": "module example.com/crates\ngo 1.19\n"}
GO_TESTS = GO | {
    "a_test.go": 'package crates\nimport "testing"\n'
    + each("func Test_NAME(t *testing.T) {}")
    + 'func TestLogs(t *testing.T) { t.Log("cache was cold") }\n'
    + 'func TestWeighs(t *testing.T) { t.Run("heavy", func(t *testing.T) { t.Error("got 41, want 42") }) }\n'
}
PYTHON = per_noun(
    "app/NAME.py",
    "import os\n\n\ndef NAME_size(items=[]) -> int:\n    timeout = 3\n    if items == None:\n"
    "        return 'none'\n    return NAME_count\n",
)
TYPESCRIPT = per_noun("src/NAME.ts", "export const size: number = 'big';\nexport const n = NAME_count;\n")
HISTORY = (
    "git init -q -b main . && seq 300 > uv.lock && git add . && git commit -qm Start && "
    'for f in app/*; do echo "# $f" >> $f; git commit -qam "Annotate $f" -m "Says which file it is."; done'
)
TREE = {f"src/{noun}/{case}.py": "" for noun in NOUNS for case in CASES[:8]} | {"src/label/two words.py": ""}

JAVASCRIPT = per_noun("src/NAME.js", "debugger;\nfunction NAME(x) {\n  let spare = 2;\n  return x == 1;\n}\n")
SAME_LINES = {"a.yaml": "items:\n" + "  - name: worker\n    image: depot\n" * 30, "empty.yaml": "items:\n"}
PYTEST_LOGS = """
import logging, pytest
@pytest.mark.parametrize("n", range(22))
def test_weighs(n):
    for crate in range(22): logging.info("loading crate %d", crate)
    logging.error("scale sent %d", n)
    assert n == 99
"""
GO_LOGS = """package crates
import ("fmt"; "log"; "testing")
func TestWeighs(t *testing.T) { for n := 0; n < 22; n++ { t.Run(fmt.Sprint(n), func(t *testing.T) {
    for crate := 0; crate < 8; crate++ { log.Printf("loading crate %d", crate) }
    t.Errorf("got %d, want 99", n)
}) } }
"""
PLUGINS = {"resources": "3.3.0", "compiler": "3.10.1", "surefire": "2.22.3"}
JUNIT = "import org.junit.*;\npublic class NAMETest {\n"
PASSING = JUNIT + "@Test public void passes() {} }"
MAVEN = {f"src/test/java/{case}Test.java": PASSING.replace("NAME", case) for case in CASES} | {
    "src/test/java/ScaleTest.java": JUNIT.replace("NAME", "Scale")
    + each("@Test public void weighsNAME() { Assert.assertEquals(99, NAME); }", map(str, range(22)))
    + "}",
    "pom.xml": "<project><modelVersion>4.0.0</modelVersion><groupId>depot</groupId><artifactId>depot</artifactId>"
    "<version>1</version><properties><maven.compiler.release>17</maven.compiler.release></properties>"
    "<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId>"
    "<version>4.13.2</version></dependency></dependencies><build><plugins>"
    + "".join(
        f"<plugin><artifactId>maven-{name}-plugin</artifactId><version>{version}</version></plugin>"
        for name, version in PLUGINS.items()
    )
    + "</plugins></build></project>",
}
JAVA_TRACE = """package org.apache.depot;
public class Scale {
    static int read(String text) { return Integer.parseInt(text); }
    static int weigh(String text) { return read(text); }
    public static void main(String[] words) {
        java.util.stream.Stream.of("heavy").map(Scale::weigh).sorted().toList();
    }
}
"""
SERVER = """
import logging
logging.basicConfig(level="INFO", format="%(asctime)s %(levelname)s %(message)s")
for n in range(150):
    logging.info("GET /orders/%d 200 in %dms", n, 9000 if n == 40 else 5)
    if n == 70:
        logging.warning("disk is nearly full")
    if n in (90, 91):
        try:
            {}["tariff" if n == 90 else "depot"]
        except KeyError:
            logging.exception("order was not saved")
"""

# name: (command, files, preparation)
RECIPES = {
    "pytest": ("pytest -v", PYTEST),
    "pytest-prints": ("pytest -v -s", PYTEST),
    "pytest-captured": ("pytest -v -rP --color=yes", PYTEST),
    "pytest-conftest": ("pytest -v", PYTEST | {"conftest.py": "import missing_scale\n"}),
    "pytest-collection": ("pytest -v", PYTEST | {"test_b.py": "import missing_scale\n"}),
    "pytest-killed": (
        "pytest -v",
        {"test_a.py": each("def test_NAME(): pass") + "def test_dies(): __import__('os')._exit(9)"},
    ),
    "unittest": ("python -m unittest -v", UNITTEST),
    "jest": (
        "jest --verbose",
        {"package.json": "{}", "a.test.js": script_tests("", "test", "expect({}).toBe({});").replace("(t)", "()")},
    ),
    "vitest": (
        "vitest run --reporter=verbose",
        {"a.test.js": script_tests("import {test} from 'vitest';", "test", "t.expect({}).toBe({});")},
    ),
    "mocha": (
        "mocha a.js",
        {"a.js": script_tests("const assert = require('assert');", "it", "assert.equal({}, {});").replace("(t)", "()")},
    ),
    "tape": ("tape a.js", {"a.js": script_tests("const test = require('tape');", "test", "t.equal({}, {}); t.end();")}),
    "node-tap": ("node --test --test-reporter=tap", NODE),
    "node-spec": ("node --test --test-reporter=spec", NODE),
    "cargo-test": (
        "cargo test --offline",
        CARGO | {"src/lib.rs": each("#[test] fn NAME() {}") + "#[test] fn weighs() { assert_eq!(41, 42); }"},
    ),
    "cargo-broken": (
        "cargo test --offline",
        CARGO | {"src/lib.rs": each('pub fn NAME() -> u32 { let spare = 1; "NAME" }', CASES[:12])},
    ),
    "cargo-warnings": (
        "cargo build --offline",
        CARGO | {"src/lib.rs": each("pub fn NAME(v: Option<u8>) { let NAME = 1; v.ok_or(1); }", NOUNS)},
    ),
    "go-test": ("go test -v ./...", GO_TESTS),
    "go-json": ("go test -json ./...", GO_TESTS),
    "go-broken": (
        "go test -v ./...",
        GO_TESTS | {"a.go": "package crates\n" + each("func NAME() int { return NAME_count }")},
    ),
    "rspec": (
        "rspec -fd a_spec.rb",
        {
            "a_spec.rb": "describe 'Crate' do\n"
            + each("it('NAME') {}")
            + "it('weighs') { puts '  scale reads 41'; expect(41).to eq 42 }\nend"
        },
    ),
    "bats": ("bats a.bats", {"a.bats": each('@test "NAME" {\n true\n}') + '@test "weighs" {\n [ 41 = 42 ]\n}\n'}),
    "phpunit": (
        "phpunit --testdox CrateTest.php",
        {
            "CrateTest.php": "<?php class CrateTest extends PHPUnit\\Framework\\TestCase {\n"
            + each("function test_NAME() { $this->assertTrue(true); }")
            + "function test_weighs() { $this->assertSame(42, 41); } }"
        },
    ),
    "googletest": (
        "./checks",
        {
            "a.cc": "#include <gtest/gtest.h>\n"
            + each("TEST(Crate, NAME) {}")
            + "TEST(Crate, weighs) { EXPECT_EQ(41, 42); }"
        },
        "g++ a.cc -lgtest -lgtest_main -o checks",
    ),
    "ctest": (
        "ctest",
        {
            "CMakeLists.txt": "project(a NONE)\nenable_testing()\n"
            + each("add_test(NAME true)")
            + "add_test(weighs false)"
        },
        "cmake .",
    ),
    "ruff": ("ruff check --no-cache --select E,F,B app", PYTHON),
    "ruff-json": ("ruff check --no-cache --select E,F,B --output-format json app", PYTHON),
    "mypy": ("mypy --strict app", PYTHON),
    "mypy-pretty": ("mypy --strict --pretty app", PYTHON),
    "tsc": ("tsc --noEmit", TYPESCRIPT | {"tsconfig.json": "{}"}),
    "tsc-pretty": ("tsc --noEmit --pretty", TYPESCRIPT | {"tsconfig.json": "{}"}),
    "eslint": (
        "eslint src",
        per_noun("src/NAME.js", "var a = NAME_count;\nif (a == 1) a++;\n")
        | {"eslint.config.mjs": "export default [{rules: {'no-var': 1, 'no-undef': 2, eqeqeq: 2}}]"},
    ),
    "gcc": (
        "make -k",
        per_noun("NAME.c", '#include "a.h"\nint NAME(int flags) {\n  int spare;\n  return weigh(1);\n}\n')
        | {
            "a.h": "int weigh(int);",
            "tariff.c": '#include "a.h"\nint f(void) { return weigh(); }',
            "Makefile": f"CFLAGS=-Wall -Wextra\nall: {' '.join(noun + '.o' for noun in NOUNS)}",
        },
    ),
    "gcc-template": (
        "g++ -c a.cc",
        {
            "a.cc": "#include <algorithm>\n#include <vector>\nstruct Crate {};\n"
            "void f(std::vector<Crate> v) { std::sort(v.begin(), v.end()); }"
        },
    ),
    "javac": (
        "javac A.java",
        {"A.java": "class A {\n" + each("  int NAME() { return NAME_count; }", CASES[:12]) + "}"},
    ),
    "shellcheck": ("shellcheck a.sh", {"a.sh": "#!/bin/sh\n" + each("cd $1/NAME", NOUNS)}),
    "git-log": ("git log --stat", PYTHON, HISTORY),
    "git-diff": ("git diff", PYTHON, HISTORY + " && seq 200 500 > uv.lock && sed -i 's/= 3/= 4/' app/*"),
    "git-status": (
        "git status",
        PYTHON | TREE,
        HISTORY + ' && git rm -rq src/depot && for f in src/*/*; do date > "$f"; done',
    ),
    "find": ("find . -type f", TREE),
    "ls-recursive": ("ls -R src", TREE),
    "ls-long": ("ls -lR src", TREE),
    "tree": ("tree", TREE),
    "grep": ("grep -rn e app", PYTHON),
    "grep-context": ("grep -rn -A3 timeout app", PYTHON),
    "rg-context": ("rg -n -C2 --sort path timeout app", PYTHON),
    "pytest-sugar": ("pytest -p pytest_sugar --force-sugar -v", PYTEST),
    "pytest-xdist": ("pytest -p xdist -n2 -v", PYTEST),
    "ava": (
        "ava",
        {
            "package.json": '{"type": "module"}',
            "test.js": script_tests("import test from 'ava';", "test", "t.is({}, {});"),
        },
        "ln -s $NODE_PATH node_modules",
    ),
    "robot": (
        "robot a.robot",
        {"a.robot": "*** Test Cases ***\n" + each("NAME\n  No Operation") + "weighs\n  Should Be Equal  41  42\n"},
    ),
    "meson": (
        "meson test -C build",
        {
            "meson.build": "project('a')\n"
            + each("test('NAME', find_program('true'))")
            + "test('weighs', find_program('false'))\n"
        },
        "meson setup build",
    ),
    "prove": (
        "prove -v t",
        {"t/a.t": "use Test::More;\n" + each("ok(1, 'NAME');") + "is(41, 42, 'weighs'); done_testing;"},
    ),
    "go-vet": (
        "go vet ./...",
        GO | per_noun("NAME.go", 'package crates\nimport "fmt"\nfunc NAME(n int) { n = n; fmt.Printf("%s", n) }'),
    ),
    "biome": ("biome lint src --max-diagnostics=100", JAVASCRIPT),
    "oxlint": ("oxlint src", JAVASCRIPT),
    "pyright": ("pyright app", PYTHON),
    "flake8": ("flake8 app", PYTHON),
    "bandit": ("bandit -qr app", per_noun("app/NAME.py", "assert NAME\neval(NAME)\n")),
    "git-push": (
        "git push --progress ../remote.git main",
        PYTHON | TREE,
        HISTORY + " && git init -q --bare ../remote.git",
    ),
    "pytest-logs": ("pytest -q --tb=short --log-level=INFO", {"test_a.py": PYTEST_LOGS}),
    "go-logs": ("go test -v ./...", GO | {"a_test.go": GO_LOGS}),
    "maven": ("mvn -B -o test", MAVEN),
    "java-trace": ("java Scale.java", {"Scale.java": JAVA_TRACE}),
    "git-graph": ("git log --graph -p", SAME_LINES, "git init -q && git add . && git commit -qm Start"),
    "diff-normal": ("diff empty.yaml a.yaml", SAME_LINES),
    "diff-context": ("diff -c empty.yaml a.yaml", SAME_LINES),
    "log": ("python serve.py", {"serve.py": SERVER}),
    "recursion": (
        "python a.py",
        {
            "a.py": "def even(n):\n    return odd(n - 1)\ndef odd(n):\n    return even(n - 1)\n"
            "import sys\nsys.setrecursionlimit(60)\neven(1)"
        },
    ),
}


def record(name, command, files, preparation="true"):
    identity = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in AUTHOR.items()}
    with tempfile.TemporaryDirectory() as scratch:
        folder = os.path.join(scratch, "project")
        for path, text in files.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_text(text)
        options = {"shell": True, "cwd": folder, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        options["env"] = os.environ | identity | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "LC_ALL": "C.UTF-8"}
        subprocess.run(preparation, check=True, **options)
        output = subprocess.run(command, stdin=subprocess.DEVNULL, **options).stdout.decode()
    places = {
        folder: "/project",
        sys.prefix: "/venv",
        sys.base_prefix: "/python",
        os.getenv("NODE_PATH"): "/node_modules",
    }
    for place, stand_in in places.items():
        output = output.replace(place, stand_in) if place else output
        output = output.replace(f"..{place}", stand_in) if place else output
    Path(__file__).with_name("recorded").joinpath(f"{name}.txt").write_bytes(f"{command}\n{output}".encode())


AUTHOR = {"NAME": "Example", "EMAIL": "dev@example.com"}

if __name__ == "__main__":
    for name in sys.argv[1:] or RECIPES:
        record(name, *RECIPES[name])
