"""The lines of a summary: one for each thing that the agent said or did, in order, with repeats gathered.

A text is quoted whole or not at all, since a part can say the opposite of the whole.
"""

import json
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from ctxfold.caches import kept_on_argument
from ctxfold.engine.folding.copies import definitions
from ctxfold.engine.folding.planner import summary_written_in
from ctxfold.filters import filter_output
from ctxfold.history.actions.changes import Change
from ctxfold.history.actions.files import joined
from ctxfold.history.actions.names import words_of
from ctxfold.history.layout.tally import QUOTE, SAID
from ctxfold.history.transcript import references
from ctxfold.history.transcript.exchange import Exchange
from ctxfold.history.transcript.transcript import Step, Transcript
from ctxfold.text.markers import defused, in_marks, one_line, quoted
from ctxfold.text.pack import runs
from ctxfold.text.sentences import sentences
from ctxfold.text.signs import is_trouble

OWN_SUMMARY = re.compile(r"(?:You|Agent [^:]+) noted: ")

# A line weighs its step's number plus this many steps, so that an old change outlives a newer read. Changes go strictly
# by age, and so does what the agent said, so that nothing outlives what overtook it.
_CHANGE, _READ, _SEARCH = 200, 60, 0
_OWN_SUMMARY = 600
_SAID = 3_000  # characters
_ANSWER = 6_000
_ANNOUNCEMENT = re.compile(
    r"(?:THOUGHT: )?(?:(?:now|next|first|then|ok(?:ay)?|good|great|perfect)\b[,.!]? ?){0,3}"
    r"(?:(?:(?:let me|let['’]s|I['’]ll|I will|I['’]m going to|I need to) (?:also |now |first )?|(?<=now ))"
    r"(?:look|check|read|run|see|search|examine|inspect|verify|find|open|explore|add|update|fix|commit|write|create)"
    r"(?: (?!because|since|instead)[^\s,;—\d]{1,60}){0,8})?[.:]?",
    re.I,
)

_LONGEST_NAME = 64
_MOST_NAMES = 40
_MOST_FILES = 10
_MOST_OUTCOMES = 3
_CALL = 100  # characters
_WHOLE_CALL = 300
_CHANGE_OF_FOLDER = re.compile(r"cd (\S+) *(?:&&|;|\n)\s*")
_OF_FILES = frozenset({"pattern", "regex", "glob", "path", "grep", "file", "files", "code", "codebase"})
_COUNT = re.compile(r":(?:0|[1-9]\d{0,8})")
_HIT = re.compile(r"(?:\./)?([^\s:][^:]{0,200}\.\w{1,8}|[^\s:]{1,200}/[^\s:]{1,80})(:.*)?")
_WHOLE = 240  # characters
_WHOLE_CHANGE = 600
_LINE = 160
_LARGEST_TO_FILTER = 200_000
_LAST_WORDS = 30_000
_MOST_COMPLAINTS = 2
_CAUSE = re.compile(
    r"\w(?:Error|Exception)\b ?[:(]|\berror(?:\[\w+\]| \w+)?:|\*\*\* |^(?:FAIL(?:ED)?\b|CONFLICT\b|fatal:|panic:)"
)
_NO_COMPLAINT = re.compile(r"\b(?:0|no) (?:fail|error)\w*|warn\w*", re.I)
_RULE = re.compile(r"^\s*+([=_-])\1{2,}+(?: (.*) \1{3,})?\s*+$")
_LAID_OUT = re.compile(r"^\s|\t|\||[^.!? ]  ")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


class SummaryLine(NamedTuple):
    """One line of a summary. When a summary must shrink, the lines of least weight go first."""

    text: str
    weight: int


def speaker_of(transcript: Transcript, index: int) -> str:
    message = transcript.messages[index]
    name = one_line(re.sub(r'[():"]', " ", message.name), _LONGEST_NAME) if message.name else ""
    if message.role == "assistant":
        return f"Agent {name}" if name else "You"
    return f"User {name}".rstrip()


def label_of(transcript: Transcript, index: int, tools: bool) -> str:
    """Who said a message and where: by its reference if the model can use one, or else by its turn."""
    number, is_agent = transcript.step_number(index), transcript.messages[index].role == "assistant"
    if not tools:
        return f"{speaker_of(transcript, index)} (turn {number + (not is_agent)})"
    ref = references.of_steps(transcript, number) if is_agent else references.of_speech(transcript, number + 1)
    return f"{speaker_of(transcript, index)} ({ref})"


def lines_on(transcript: Transcript, steps: Sequence[Step], with_results: bool = True) -> list[SummaryLine]:
    """The lines of a summary of these steps. Without results, they quote only the agent and may stand anywhere."""
    speakers = {step.number: speaker_of(transcript, step.start) for step in steps}
    last_said_at = {(speakers[step.number], step.said): step for step in steps}
    items: list[SummaryLine | Exchange] = []
    groups: dict[Hashable, dict[str, list[Exchange]]] = {}  # by subject, then by agent
    changed: set[tuple[str, ...]] = set()
    folder = ""

    def done_by_agent(text: str, call: Exchange, weight: int) -> SummaryLine:
        return SummaryLine(text if speakers[call.step] == "You" else f"{speakers[call.step]}: {text}", weight)

    for step in steps:
        speaker = speakers[step.number]
        if last_said_at[speaker, step.said] is step and not only_announces(step.said):
            words = _whole(step.said, _SAID, references.of_steps(transcript, step.number))
            items.append(SummaryLine(f"{speaker} said: {words}", SAID + step.number))
        for exchange in step.exchanges:
            if exchange.kind == "context":
                own = (one_line(text, 2_000) for text in summary_written_in(exchange).split("\n"))
                weight = SAID + step.number + _OWN_SUMMARY
                items += [SummaryLine(f"{speaker} noted: {text}", weight) for text in own if text]
            elif not with_results:
                items.append(done_by_agent(_without_result(exchange), exchange, _weight(exchange)))
            elif exchange.is_users_answer:
                asked, answer = exchange.described(160), _whole(exchange.envelope.body, _ANSWER, exchange.ref)
                text = f"{asked} was answered ({exchange.ref}): {answer}"
                items.append(done_by_agent(text, exchange, QUOTE + exchange.index))
            elif not exchange.sets_plan:
                if exchange.kind == "edit":
                    changed.add(exchange.paths)
                elif exchange.kind == "read" and exchange.paths in changed:  # earlier reads show another text
                    changed.remove(exchange.paths)
                    groups.pop(_subject(exchange, folder), None)
                items.append(exchange)
                groups.setdefault(_subject(exchange, folder), {}).setdefault(speaker, []).append(exchange)
                folder = joined(folder, exchange.moves_to)
    # Repeats stand where the last of them did, or "open, close, open" would read as closed.
    repeats = (calls for by_agent in groups.values() for calls in by_agent.values())
    gathered = {calls[-1]: done_by_agent(_of_calls(calls), calls[-1], _weight(calls[-1])) for calls in repeats}
    return [line for item in items if (line := item if isinstance(item, SummaryLine) else gathered.get(item))]


def only_announces(said: str) -> bool:
    """Whether words only announce a call, as "Let me check the tests" does. Any other wording may be a finding."""
    return len(said) < 200 and all(map(_ANNOUNCEMENT.fullmatch, sentences(said)))


def _whole(text: str, most: int, ref: str) -> str:
    """Quote all of a text or, if it is too long, only give its size. A part of it could mean something else."""
    return quoted_whole(text) if len(text) <= most else f"{len(text)} characters, not quoted ({ref})"


def quoted_whole(text: str, line_break: str = " ") -> str:
    """Quote a text on one line. Indentation and columns say what a value belongs to, so they stay, in a JSON string."""
    lines = [line.rstrip(" ") for line in text.splitlines() if line.strip()]
    if not any(map(_LAID_OUT.search, lines)):
        return in_marks(defused(" ".join(line_break.join(lines).split())))
    exact = defused("\n".join(lines))
    return json.dumps(exact, ensure_ascii=False) if len(lines) > 1 else in_marks(exact)


def _subject(exchange: Exchange, folder: str) -> Hashable:
    """What the calls of one line share. `folder` is where the shell is, if it keeps its folder."""
    places = tuple(exchange.located(path, folder) for path in exchange.paths)
    if exchange.kind in ("read", "edit") and exchange.confirmed:
        return exchange.kind, (exchange.paths, places)
    where = exchange.workdir if exchange.moves_to else exchange.located(".", folder)
    return exchange.call.name, (exchange.command or exchange.call.arguments, where, places)


def _weight(exchange: Exchange) -> int:
    return exchange.step + (_CHANGE if not exchange.only_reads else _READ if exchange.kind == "read" else _SEARCH)


def _of_calls(exchanges: list[Exchange]) -> str:
    last = exchanges[-1]
    if last.kind == "edit" and last.confirmed:
        # A shell command may write a file and run it.
        has_output = last.command is not None and "*** Begin Patch" not in last.command and last.envelope.body.strip()
        return f"{_edited(exchanges)}; {outcome_of(last)}" if has_output else _edited(exchanges)
    if last.kind == "read":
        return _of_reads(exchanges)
    # Amounts, addresses and order numbers look like file names too.
    finds_files = last.command is not None or not _OF_FILES.isdisjoint([*last.values, *words_of(last.call.name)])
    return _of_searches(exchanges) if last.kind == "search" and last.only_reads and finds_files else _of_runs(exchanges)


def _without_result(exchange: Exchange) -> str:
    """The line for a call, with no text of its result."""
    if exchange.kind == "edit" and exchange.confirmed:
        return _edited([exchange])
    verdict = ": failed" if exchange.flagged else "" if exchange.only_reads else ": outcome not shown"
    return f"{_described(exchange)}{verdict} ({exchange.ref})"


def _of_reads(reads: Sequence[Exchange]) -> str:
    paths, last = reads[0].paths, reads[-1]
    if not last.confirmed and (last.failed or whole_of(last) is not None):
        return _of_runs(reads)
    reads = _still_true(reads)
    seen: set[int] = set()
    names: dict[str, int | None] = {}
    for read in reads:
        lines = read.body_lines()
        numbers = lines.numbers if read.confirmed else [None] * len(lines.numbers)
        seen.update(filter(None, numbers))
        names |= {name: numbers[at] for at, name in definitions(lines.bare, paths[0])}
    outline = _some([f"{name} {number}" if number else name for name, number in names.items()], _MOST_NAMES)
    spans = [f"{run[0]}-{run[-1]}" for run in runs(sorted(seen), lambda one, other: other == one + 1)]
    where = f" {_some(spans, 6)}" if spans and len(paths) == 1 else ""
    what = f"Read {_paths(paths)}{where}" if last.confirmed else f"A read of {_paths(paths)} gave {_size_of(last)}"
    return f"{what} ({_refs(reads)}){': ' + outline if outline else ''}"


def _still_true(calls: Sequence[Exchange]) -> Sequence[Exchange]:
    """The reads or searches after the last one that a later one contradicts, in a numbered line or as a whole."""
    known: dict[Hashable, str] = {}
    for at, one in reversed(list(enumerate(calls))) if len(calls) > 1 else ():
        lines = one.body_lines()
        numbered = {number: line for number, line in zip(lines.numbers, lines.bare, strict=True) if number}
        shown = numbered if numbered and one.confirmed else {one.command or one.call.arguments: one.envelope.body}
        if any(known.setdefault(key, text) != text for key, text in shown.items()):
            return calls[at + 1 :]
    return calls


def _edited(edits: Sequence[Exchange]) -> str:
    changes = [change for edit in edits for change in edit.changes]
    names = _still_defined(changes)
    paths = edits[0].paths
    deleted = [path for path in paths if path in edits[-1].removed]
    verb = "Removed" if len(deleted) == len(paths) else "Wrote" if changes[-1].old is None else "Edited"
    gone = f", removing {_paths(deleted)}" if deleted and verb != "Removed" else ""
    steps = _some(list(dict.fromkeys(edit.step_ref for edit in reversed(edits))), 4)
    return f"{verb} {_paths(paths)}{gone} ({steps}){': ' + _some(names, _MOST_NAMES) if names else ''}"


def _still_defined(changes: Sequence[Change]) -> list[str]:
    """The names that these changes define, without those that a later one may have taken out again."""
    by_path: dict[str, list[str]] = {}
    for change in changes:
        lines = change.new.split("\n")
        taken = "\n".join(set((change.old or "").split("\n")) - set(lines))
        earlier = by_path.get(change.path, []) if change.old or (change.old == "" and change.new) else []
        kept = [name for name in earlier if name.strip('"«»…').rpartition(" ")[2] not in taken]
        by_path[change.path] = [*kept, *(name for _, name in definitions(lines, change.path))]
    return list(dict.fromkeys(name for names in by_path.values() for name in names))


def _of_searches(searches: Sequence[Exchange]) -> str:
    search = searches[-1]
    lines = [line for raw in search.envelope.body.split("\n") if (line := raw.rstrip())]
    hits = [hit for line in lines if (hit := _HIT.fullmatch(line))]
    # `self.total: int` and `db.example.com:5432` look like hits too, and a log may name other files than it is in.
    # So only lines are counted, and counts are never added up.
    tails = [hit[2] or "" for hit in hits]
    numbered = sum(bool(re.match(r":\d+:", tail)) for tail in tails)
    is_uniform = len(hits) == len(lines) and numbered in (0, len(hits))
    are_counts = is_uniform and len({hit[1] for hit in hits}) == len(hits) and all(map(_COUNT.fullmatch, tails))
    files: Counter[str] = Counter()
    for hit in hits:
        if is_uniform or " " not in hit[1]:
            files[hit[1]] += int(hit[2][1:]) if are_counts else 1
    if len(files) < 2 or search.failed:
        return _of_runs(searches)
    paths = [path for path, count in files.most_common() if count]
    if are_counts:
        found = _some([f"{one_line(path, 200)}:{files[path]}" for path in paths], _MOST_FILES) or "every count is 0"
    elif is_uniform and numbered:
        found = f"{len(lines)} lines, naming {_paths(paths)}"
    elif is_uniform and not any(tails):
        found = _paths([hit[1] for hit in hits])
    else:
        found = f"{len(lines)} lines, naming {_paths(paths[:_MOST_FILES])}, …"
    return f"Searched {_sought(search)} ({_refs(_still_true(searches))}): {found}"


def _sought(search: Exchange) -> str:
    """The query with the other arguments: a folder, a filter or a limit says what the totals are totals of."""
    if search.query is None:
        return _described(search)
    given = search.call.values
    others = {key: value for key, value in given.items() if value != search.query}
    if len(others) < len(given) - 1:  # a folder may have the very name that is sought
        others = given
    return quoted(search.query, _CALL) + (f" with {_arguments(others)}" if others else "")


def _of_runs(calls: Sequence[Exchange]) -> str:
    """The line for repeats of any call: the last outcomes in order, or of a read only the last."""
    last = calls[-1]
    shown = [last] if last.only_reads else calls[-_MOST_OUTCOMES:]
    times = f", {len(calls)} times" if len(shown) < len(calls) else ""
    if times and len({(one.envelope.body, one.envelope.exit_code, one.flagged) for one in calls}) > 1:
        times += ", the last" if len(shown) == 1 else f", the last {len(shown)}"
    call = f"Edit of {_paths(last.paths)}" if last.kind == "edit" and last.command is None else _described(last)
    return f"{call}{times}: {'earlier ' * (len(shown) > 1)}{'; then '.join(map(outcome_of, shown))}"


def _described(exchange: Exchange) -> str:
    """A call on one line. A last option such as `--dry-run` or `cabin=economy` says what an outcome is true of, so only
    a read whose result is not quoted is clipped hard."""
    is_brief = exchange.only_reads and whole_of(exchange) is None
    if exchange.command is None and is_brief:
        return exchange.described(_CALL)
    if exchange.command is None:
        return one_line(f"{exchange.call.name}({_arguments(exchange.call.values)})", _CALL * _MOST_NAMES)
    command, folder = exchange.command.strip(), exchange.workdir
    if change := _CHANGE_OF_FOLDER.match(command):
        command, folder = command[change.end() :], change[1]
    command = " ⏎ ".join(command.splitlines())
    command = one_line(command, _CALL) if is_brief else _ends_of(command)
    where = _ends_of(folder.strip("\"'"))
    return f"`{command}`" + f" in {where}" * (where not in ("", "."))


def _ends_of(text: str) -> str:
    """A text on one line, without its middle if it is long."""
    if len(text) > _WHOLE_CALL:
        text = f"{one_line(text, _WHOLE_CALL // 2)} {text[-_WHOLE_CALL // 3 :].partition(' ')[2]}"
    return one_line(text, _WHOLE_CALL)


def _arguments(values: Mapping[str, object]) -> str:
    """Those of a short call whole. Of a long one, texts are clipped harder than what may hold further options."""
    is_short = sum(len(str(value)) for value in values.values()) <= _WHOLE_CALL
    pairs = [
        f"{one_line(key, _CALL)}="
        + (one_line(value, _CALL // 2) if isinstance(value, str) and not is_short else _ends_of(str(value)))
        for key, value in values.items()
    ]
    return _some(pairs, _MOST_NAMES)


def _paths(paths: Sequence[str]) -> str:
    return _some([*(one_line(path, 200) for path in paths[:_MOST_FILES]), *paths[_MOST_FILES:]], _MOST_FILES)


def _refs(exchanges: Iterable[Exchange]) -> str:
    return ", ".join([exchange.ref for exchange in exchanges][-6:])


def _some(items: Sequence[str], most: int) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def outcome_of(run: Exchange) -> str:
    code = run.envelope.exit_code
    parts = [f"exit {code}"] if code else ["failed"] if run.flagged else []
    parts += [quoted(remark, _LINE) for remark in run.envelope.remarks]
    if (whole := whole_of(run)) is not None:
        parts += [quoted_whole(whole, " | ")] if whole else []
        return f"{', '.join(parts) or 'no text'} ({run.ref})"
    parts = parts or ["exit 0"] * (code == 0)
    parts += [quoted(run.replacement, _WHOLE_CALL)] if run.replacement else []
    parts.append(f"{_size_of(run)} not quoted")
    if complaints := _complaints(run):
        parts.append(f"among them {', '.join(quoted(line, _LINE) for line in complaints)}")
    return f"{', '.join(parts)} ({run.ref})"


@kept_on_argument
def whole_of(run: Exchange) -> str | None:
    """A result to quote, or None if it is too long for one line. A program's output is filtered first."""
    text = run.whole_text if run.result.attached else run.envelope.body
    most = _WHOLE if run.only_reads else _WHOLE_CHANGE
    if run.kind == "run" and most < len(text) < _LARGEST_TO_FILTER:
        text = filter_output(text, run.command).text
    if len(text) > 4 * most:
        return None
    lines = _lines(text)
    bare = [line.strip() for line in lines]
    if len(" | ".join(bare)) > most:
        return None
    return "\n".join(bare if bare[:1] in (["{"], ["["]) else lines)  # brackets show the nesting


def _size_of(run: Exchange) -> str:
    body = run.envelope.body.strip()
    lines = body.count("\n") + 1
    return f"{lines} lines" if lines > 1 else f"{len(body)} characters"


def _complaints(run: Exchange) -> list[str]:
    """The lines that speak of trouble, from a call that failed or a program that gave no exit code."""
    if not (run.flagged or (run.kind in ("run", "edit") and run.command and run.envelope.exit_code is None)):
        return []
    body = run.envelope.body
    lines = [line.strip() for line in _lines(body[-_LAST_WORDS:])[len(body) > _LAST_WORDS :]]
    causes = [line for line in lines if _CAUSE.search(line[:1_000])][-_MOST_COMPLAINTS:]
    last = [line for line in lines[-6:] if is_trouble(_NO_COMPLAINT.sub("", line))][-1:]
    return list(dict.fromkeys([*causes, *last]))


def _lines(text: str) -> list[str]:
    """The lines that hold text, without colours and without the rules that a test runner draws around them."""
    lines = (_RULE.sub(r"\2", line) if len(line) < 1_000 else line for line in _COLOUR.sub("", text).split("\n"))
    return [line for line in lines if line.strip()]
