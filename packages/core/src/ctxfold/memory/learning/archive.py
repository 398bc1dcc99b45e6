"""Keeping what was learnt from one user: what stays forgotten, what reaches a project, and finding it again."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import dropwhile
from typing import Any
from weakref import ref

from ctxfold.caches import Cache, cached_property
from ctxfold.memory.block import quoted
from ctxfold.memory.learning import cues, forgetting
from ctxfold.memory.learning.cues import telling_terms
from ctxfold.memory.learning.places import Place
from ctxfold.memory.learning.record import Record
from ctxfold.memory.learning.statements import Statement, is_rule
from ctxfold.memory.notebook import Notebook, date_at, id_for
from ctxfold.store import Database, Scope
from ctxfold.store.learnt import RECORD_TERMS, Kind, LearntRow, LearntStore
from ctxfold.text import signs
from ctxfold.text.search import clipped
from ctxfold.text.terms import HINT, terms_of

_FACT_BYTES = 6_000
_QUERY_TERMS = 24
_MOST_SAID_IN = 30_000  # SQLite takes no more values in a query
_SAID_IN = "#"  # opens a record's term for a statement that was made in its conversation


@dataclass(eq=False)
class Fact:
    """A stored statement. What its words show is worked out once, since each of its user's briefings asks again."""

    row: LearntRow
    said: Statement

    @cached_property
    def terms(self) -> list[str]:
        return terms_of(f"{self.said.text} {self.said.after}")

    @cached_property
    def own_terms(self) -> set[str]:
        return telling_terms(self.said.text)

    @cached_property
    def is_request(self) -> bool:
        """Whether it asks to have something forgotten that could not be found. It stands beside all earlier ones."""
        return bool(forgetting.named_in(self.said.text))

    @cached_property
    def is_news(self) -> bool:
        return signs.corrects(self.said.text) or bool(cues.CHANGE.search(self.said.text))

    @cached_property
    def is_remark(self) -> bool:
        """Whether it may change or withdraw an earlier statement, perhaps in a language that no cue knows."""
        text = self.said.text
        return self.is_news or forgetting.may_be_request(text) or not (is_rule(text) or cues.speaks_of_self(text))

    @cached_property
    def first_as(self) -> str:
        """Empty unless it comes first: its text for a rule or a matter of health, or else the diet that it names."""
        if is_rule(text := self.said.text) or cues.HEALTH.search(cues.DIET.sub("", text)):
            return text
        return found[0].lower() if (found := cues.DIET.search(text)) else ""

    @cached_property
    def subjects(self) -> set[re.Pattern[str]]:
        """The usual ones, on which two statements may differ without a word in common."""
        found = {form for _, form in forgetting.FORMS if form.search(self.said.text)}
        is_of_diet = cues.DIET.search(self.said.text) or (self.is_news and "eat" in self.own_terms)
        return found | {cues.DIET} if is_of_diet else found

    @cached_property
    def line(self) -> str:
        """As a model is told it."""
        parts = [
            self.said.speaker and f"Speaker {quoted(self.said.speaker[:60])}:",
            self.said.before and f"After {quoted(self.said.before)}:",
            quoted(self.said.text),
            self.said.after and f"Then: {quoted(self.said.after)}",
        ]
        return f"- {' '.join(filter(None, parts))}"


_facts: Cache[tuple[ref[Database], Scope], tuple[object, list[Fact]]] = Cache()


@dataclass(frozen=True)
class Archive:
    notebook: Notebook
    place: Place

    @classmethod
    def of(cls, notebook: Notebook, folder: str = "") -> "Archive":
        return cls(notebook, Place.of(notebook.settings, folder))

    @contextmanager
    def opened(self) -> Iterator[LearntStore]:
        notebook = self.notebook
        with notebook.database.transaction(urgent=notebook.urgent) as connection:
            yield LearntStore(notebook.database, connection, notebook.scope, notebook.settings.clock)

    def all_facts(self) -> list[Fact]:
        """Of every project, oldest first. They are read again only when one has changed."""
        key = ref(self.notebook.database), self.notebook.scope
        with self.opened() as store:
            revision, kept = store.revision(), _facts.get(key)
            if kept and kept[0] == revision:
                return kept[1]
            rows = store.of_kinds("fact")
        known = {one.row.number: one for one in kept[1]} if kept else {}
        facts = [
            old if (old := known.get(row.number)) and old.row == row else Fact(row, Statement(*row.body))
            for row in rows
        ]
        return _facts.put(key, (revision, facts), _FACT_BYTES * len(facts))[1]

    def facts(self) -> list[Fact]:
        """Those that hold in this project, oldest first. What was said in two projects counts once."""
        reaching = [
            one
            for one in self.all_facts()
            if not one.said.is_local or self.place.is_reached_from(one.row.project, one.said.prompt)
        ]
        latest = {one.row.id: one for one in reaching}
        return [one for one in dropwhile(lambda one: one.is_request, reaching) if latest[one.row.id] is one]

    def recent(self, limit: int) -> list[LearntRow]:
        """This project's records, newest first."""
        with self.opened() as store:
            rows = [row for project in self._projects for row in store.newest_records(project, limit)]
        return sorted(rows, key=lambda row: (row.at, row.number), reverse=True)[:limit]

    def listed(self) -> list[tuple[Any, ...]]:
        """What holds in this project or, with none, in any: oldest first, as the fields of `Learnt`."""
        with self.opened() as store:
            rows = store.of_kinds("record", projects=self._projects if self.place.project else None)
        rows += [one.row for one in (self.facts() if self.place.project else self.all_facts())]
        rows.sort(key=lambda row: (row.at, row.number))
        return [(row.id, row.kind, _text_of(row), date_at(row.at), row.source, row.project) for row in rows]

    def with_ids(self, ids: Collection[str], *, or_gone: bool = False) -> list[LearntRow]:
        with self.opened() as store:
            return [row for row in store.with_ids(ids) if or_gone or row.body is not None]

    def find(self, query: str, limit: int, evidence: float = 0) -> list[LearntRow]:
        """This project's records, best first, that share at least so much with the query."""
        terms = sorted(telling_terms(clipped(query)), key=lambda term: (-len(term), term))[:_QUERY_TERMS]
        with self.opened() as store:
            ranker, rows = store.candidates(self._projects, terms)
        rows.sort(key=lambda row: (-ranker.score(list(row.terms)), -row.at))
        return [row for row in rows[:limit] if ranker.evidence(list(row.terms)) >= evidence]

    def hear(self, said: Statement, at: float, source: str, *, is_dated: bool, is_live: bool) -> bool:
        """Store a statement. False if it was forgotten, and must stay so.

        One met in the middle of a history is not dated, and only one said just now can undo a request to forget it.
        """
        with self.opened() as store:
            # What the user asked to have forgotten may be said again. What was forgotten by its id may not.
            blanks = store.of_kinds("forgotten") if is_live else store.of_kinds("forgotten", "replaced")
            gone = {row.id for row in blanks if row.kind == "forgotten" or not (is_dated and at > row.at)}
            text, before, after = (_unless_gone(one, gone) for one in said[:3])
            if said.id in gone or text != said.text:
                return False
            new = LearntRow(said.id, self.place.checkout, "fact", at, source, said._replace(before=before, after=after))
            if old := next((row for row in store.with_ids([said.id]) if row[:3] == new[:3]), None):
                known = Statement(*old.body)
                # Saying it again in a game makes it no less true.
                if not is_dated or at < old.at or (said.before and not known.before):
                    new = old._replace(body=known)
                new = new._replace(body=new.body._replace(outdates=said.outdates or known.outdates))
            store.put(new)
        return True

    def amend(self, said: Statement) -> None:
        """Add to a stored statement what has followed it."""
        with self.opened() as store:
            after = _unless_gone(said.after, {row.id for row in store.of_kinds("forgotten", "replaced")})
            for row in store.with_ids([said.id]):
                if row.kind == "fact" and (known := Statement(*row.body)).before == said.before:
                    store.put(row._replace(body=known._replace(after=after)))

    def keep(self, id: str, record: Record, said: Sequence[Statement], at: float, source: str) -> None:
        """A record's answers may repeat what was `said` in its conversation, so it goes when that is forgotten."""
        terms = [*record_terms(record), *sorted({_SAID_IN + one.id for one in said})]
        with self.opened() as store:
            if not any(row.kind == "forgotten" or row.at > at for row in store.with_ids([id])):
                store.put(LearntRow(id, self.place.checkout, "record", at, source, record, terms))

    def forget_named(self, request: Statement, at: float, source: str, *, may_stand: bool = True) -> None:
        """Delete what the user had said by then, in any project. If nothing surely is the thing, keep the request."""

        def is_named(text: str) -> bool:
            return not request.before and forgetting.names(request.text, text)  # in a game, it is only a line

        facts = [one for one in self.all_facts() if one.row.at <= at and not one.is_request]
        with self.opened() as store:
            records = [row for row in store.of_kinds("record") if row.at <= at and is_named(Record.of(row.body).text)]
        named = [one.row for one in facts if is_named(one.said.text)]
        self.forget(named, "replaced", at)
        self.forget(records)
        self.unquote(is_named, at)
        terms = set(terms_of(request.text))
        is_needed = not forgetting.tells_it(request.text) or any(terms.intersection(one.terms) for one in facts)
        may_stand &= is_needed and not (named or records)
        if not (may_stand and self.hear(request, at, source, is_dated=False, is_live=False)):
            self.withdraw([request.id], at)

    def withdraw(self, ids: Collection[str], at: float, kind: Kind = "replaced") -> None:
        """Delete these if they are stored, and keep them from being stored by anything that was said until now."""
        blank = [LearntRow(id, self.place.checkout, kind, at) for id in ids]
        self.forget([*self.with_ids(ids), *blank], kind, at)

    def forget(
        self, rows: Sequence[LearntRow], kind: Kind = "forgotten", at: float = 0, *, alone: bool = False
    ) -> None:
        """One that is only `replaced` is learnt again if it is said after `at`. Unless `alone`, no copy of it stays."""
        now = self.notebook.settings.clock()
        with self.opened() as store:
            for row in rows:
                store.put(LearntRow(row.id, row.project, kind, at or now))
                numbers = [] if alone else store.holders([row.project], _SAID_IN + row.id, _MOST_SAID_IN)
                for record in store.with_numbers(numbers):
                    store.put(LearntRow(record.id, record.project, "forgotten", now))
        if texts := [row.body[0] for row in rows if row.kind == "fact" and not alone]:
            self.unquote(lambda quote: any(text in quote for text in texts), now)

    def unquote(self, is_gone: Callable[[str], bool], at: float) -> None:
        """Take words out from beside other statements. A gap stays, to show that there was more."""
        for row, said in ((one.row, one.said) for one in self.all_facts()):
            before, after = ("…" if quote and is_gone(quote) else quote for quote in (said.before, said.after))
            if row.at <= at and (before, after) != (said.before, said.after):
                with self.opened() as store:
                    store.put(row._replace(body=said._replace(before=before, after=after)))

    @property
    def _projects(self) -> set[str]:
        return {self.place.project, self.place.checkout}


def record_terms(record: Record) -> list[str]:
    return [term for term in dict.fromkeys(terms_of(record.text)) if not term.startswith(HINT)][:RECORD_TERMS]


def _text_of(row: LearntRow) -> str:
    if row.kind == "fact":
        return Statement(*row.body).in_context
    return "\n".join(Record.of(row.body).lines(for_model=False))


def _unless_gone(text: str, gone: set[str]) -> str:
    """A gap if any run of its words was forgotten, since that must not come back inside a longer sentence."""
    words = list(re.finditer(r"[^\s，]+", text)) if gone else []
    runs = (text[first.start() : last.end()] for at, first in enumerate(words) for last in words[at:])
    return "…" if any(id_for(run.strip(",;")) in gone for run in runs) else text
