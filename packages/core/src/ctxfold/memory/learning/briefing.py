"""What a conversation is told of earlier ones: the user's statements that bear on it, and records that relate to it."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import groupby

from ctxfold.memory import block
from ctxfold.memory.learning import cues, forgetting
from ctxfold.memory.learning.archive import Archive, Fact
from ctxfold.memory.learning.cues import telling_terms
from ctxfold.memory.learning.record import BRIEF_FILES, Record, file_list
from ctxfold.memory.learning.words import message_of
from ctxfold.memory.notebook import blended, date_at, is_stated, wording
from ctxfold.store.learnt import LearntRow
from ctxfold.text import tokens
from ctxfold.text.search import Ranker, clipped
from ctxfold.text.sentences import sentences
from ctxfold.text.terms import EVERYDAY_WORDS

# In tokens, however large the budget: every call of the conversation pays for them.
_WHOLE_PROFILE = 700
_CHOSEN_PROFILE = 300
_RECORD_TOKENS = 540
_RELEVANT = 7  # statements, for the opening
_RELEVANT_LATER = 3
_UPDATES = 2
_REMARKS = 4
_SOME_EVIDENCE = 0.45
_NEAR = 0.15  # in meaning
_NEAR_LATER = 0.3
_FILES_SHARE = 0.35
_RECENT = 3  # records
_RELATED = 2
_FILES_FROM = 30
_FADING = 0.85
_EVERYDAY = telling_terms(EVERYDAY_WORDS)
_KEY = "said:"
_FILES_LEAD = "Also changed in recent or related conversations: "


@dataclass
class Profile:
    """The statements that a conversation could still be given, oldest first."""

    archive: Archive
    facts: list[Fact]

    def for_opening(self, query: str, prompt: Callable[[], str], room: int) -> list[Fact]:
        """All of a short profile. Of a long one: health and rules, what is relevant, and then the newest."""
        self.facts = _unstated(self.facts, prompt()) if self.facts else []
        room = min(room - block.size(block.FACTS.around([""])), _WHOLE_PROFILE)
        if len(self.facts) < room and _size(self.facts) <= room:
            return self.facts
        ranked, relevant = self.ranked(query, _NEAR, 0)
        # Of all that merely names the same diet, the shortest says it best.
        shortest = {one.first_as: one for one in sorted(ranked, key=lambda one: -len(one.said.text))}
        first = [one for one in ranked if one.first_as and shortest[one.first_as] is one]
        first.sort(key=lambda one: not cues.HEALTH.search(one.said.text))
        for_relevant = min(_size(relevant := relevant[:_RELEVANT]), room // 3)
        chosen = self._fitting(first, [], room - for_relevant)
        chosen = self._fitting([*relevant, *first], chosen, room)
        # What has changed may share no word with what it outdates.
        chosen = self._fitting([one for one in self.facts if one.is_news][-_UPDATES:], chosen, room)
        return self._fitting(ranked[:50], chosen, min(room, _CHOSEN_PROFILE))

    def for_message(self, query: str, prompt: Callable[[], str], room: int) -> list[Fact]:
        """What a later message has made relevant."""
        if relevant := self.ranked(query, _NEAR_LATER, _SOME_EVIDENCE)[1]:
            relevant = _unstated(relevant[:50], prompt())[:_RELEVANT_LATER]
        return self._fitting(relevant, [], min(room - block.size(block.FACTS.around([""])), _CHOSEN_PROFILE))

    def ranked(self, query: str, near: float, evidence: float) -> tuple[list[Fact], list[Fact]]:
        """All of them, the best match first and else the newest; and those of them that are relevant."""
        ranker = Ranker.over([one.terms for one in self.facts], query)
        closeness = self._closeness(clipped(query))
        scores = {
            one.row.number: ranker.score(one.terms) for one in self.facts if not ranker.terms.isdisjoint(one.terms)
        }
        # In one sentence, a shared word is often chance.
        total = blended(scores, closeness, near, 0.25 if closeness else 1)
        ranked = sorted(self.facts, key=lambda one: total.get(one.row.number, 0))[::-1]
        return ranked, [
            one
            for one in ranked
            if closeness.get(one.row.number, 0) >= near
            or (one.row.number in scores and ranker.evidence(one.terms) >= (1 if closeness else evidence))
        ]

    def _closeness(self, query: str) -> dict[int, float]:
        if self.archive.notebook.settings.embedder is None or not (self.facts and query.strip()):
            return {}
        from ctxfold.memory.meaning import Texts, closest

        numbers = [one.row.number for one in self.archive.all_facts()]
        texts = Texts(self.archive.notebook.scope, numbers, self.archive.opened)
        return closest(self.archive.notebook, [texts], query, len(numbers))

    def _fitting(self, wanted: Sequence[Fact], chosen: list[Fact], room: int) -> list[Fact]:
        """Each that still fits together with what may have outdated it. The result is oldest first."""
        taken, room = set(chosen), room - _size(chosen)
        for fact in wanted:
            if fact not in taken and _size([fact]) <= room:
                new = {fact, *self._updates_of(fact)} - taken
                if (size := _size(new)) <= room:
                    taken, room = taken | new, room - size
        return [one for one in self.facts if one in taken]

    def _updates_of(self, fact: Fact) -> list[Fact]:
        """Later statements on the same subject, and requests that may point at it. The model sees which holds."""
        later, own = self.facts[self.facts.index(fact) + 1 :], fact.own_terms
        sharing = [(one, shared) for one in later if (shared := own.intersection(one.terms))]
        remarks = [one for one, shared in sharing if shared - _EVERYDAY and one.is_remark]
        alike = [one for one, shared in sharing if 2 * len(shared) >= min(len(own), len(one.own_terms))]
        kindred = [one for one in later if fact.subjects and fact.subjects & one.subjects]
        kindred = [one for one in kindred[:-1] if one.is_news][-_UPDATES:] + kindred[-1:]
        updates = [*(one for one in later if one.is_request), *remarks[-_REMARKS:], *alike[-_UPDATES:], *kindred]
        outdated = {fact.row.id}
        for one in later:
            if one.said.outdates in outdated:
                outdated.add(one.row.id)
                updates.append(one)
        return updates


@dataclass(frozen=True)
class Records:
    """Those for a new conversation, and the files that it is likely to touch. The most wanted come first."""

    rows: Sequence[LearntRow]
    files: Sequence[str]

    @classmethod
    def of(cls, archive: Archive, query: str) -> "Records":
        """With no project, that a conversation was the last says nothing about this one."""
        recent = archive.recent(_FILES_FROM if archive.place.project else 1)
        related = archive.find(query, 10, evidence=1)[:_RELATED] if recent else []
        recent = recent if archive.place.project else []
        wanted: dict[str, LearntRow] = {}  # the same request, made again, is shown once
        for row in (*recent[:1], *related, *recent[1:_RECENT]):
            wanted.setdefault("".join(asked for asked, _ in Record.of(row.body).requests) or row.id, row)
        return cls(list(wanted.values()), _likely_files(recent, related))

    def lines(self, room: int) -> list[str]:
        room = min(room, _RECORD_TOKENS) - block.size(block.RECORDS.around([""]))
        entries = {record_entry(row, brief=True): row for row in self.rows}
        for_files = min(int(room * _FILES_SHARE), block.size(self._file_line(room, set())))
        lines = block.fitting(entries, room - for_files)
        lines.sort(key=lambda line: (entries[line].at, entries[line].number), reverse=True)
        shown = {_identity(path) for line in lines for path in Record.of(entries[line].body).files[:BRIEF_FILES]}
        return block.RECORDS.around([*lines, *self._file_line(room - block.size(lines), shown)])

    def _file_line(self, room: int, shown: set[str]) -> list[str]:
        room -= block.size([_FILES_LEAD])
        paths = []
        for path in (path for path in self.files if _identity(path) not in shown):
            room -= tokens.count(f" {file_list([path])},")
            if room < 0:
                break
            paths.append(path)
        return [_FILES_LEAD + file_list(paths)] if paths else []


def brief(
    archive: Archive, message: str, prompt: Callable[[], str], given: Collection[str] | None, room: int
) -> tuple[list[str], set[str], Records | None]:
    """The statements for a message, their keys, and for an opening, where `given` is None, the records."""
    query = message_of(message)
    # A request to forget holds at once, though it is carried out later.
    requests = [one for one in sentences(clipped(query), eager=True) if forgetting.named_in(one)]
    facts = [one for one in archive.facts() if not any(forgetting.names(ask, one.said.text) for ask in requests)]
    profile = Profile(archive, [one for one in facts if _KEY + one.row.id not in (given or ())])
    facts = (profile.for_opening if given is None else profile.for_message)(query, prompt, room)
    records = Records.of(archive, query) if given is None and not requests else None
    return block.FACTS.around(fact_lines(facts)), {_KEY + one.row.id for one in facts}, records


def fact_lines(facts: Sequence[Fact]) -> list[str]:
    """Each under its date. One that already stands beside the statement before it is not given twice."""
    lines: list[str] = []
    for day, group in groupby(facts, lambda one: date_at(one.row.at)):
        lines.append(f"[{day}]")
        beside = ""
        for one in group:
            if one.said.after or one.said.text not in beside:
                lines.append(one.line)
            beside = one.said.after
    return lines


def record_entry(row: LearntRow, *, brief: bool = False) -> str:
    return f"- [{date_at(row.at)}] " + "\n  ".join(Record.of(row.body).lines(brief=brief))


def _size(facts: Collection[Fact]) -> int:
    """As if each had a date of its own, so that what is chosen does not depend on the days."""
    return block.size(one.line for one in facts) + len(facts) * block.size(["[2000-01-01]"])


def _unstated(facts: Sequence[Fact], prompt: str) -> list[Fact]:
    """Without those that the model already has."""
    known = "\n".join(map(wording, prompt.splitlines()))
    return [one for one in facts if not is_stated(one.said.text, known)]


def _likely_files(recent: Sequence[LearntRow], related: Sequence[LearntRow]) -> list[str]:
    """Those changed often and lately come first."""
    weights: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for row, weight in (*((row, _FADING**age) for age, row in enumerate(recent)), *((row, 1) for row in related)):
        for path in Record.of(row.body).files:
            key = _identity(path)
            weights[key] += round(1_000 * weight)
            spellings[key] = min(spellings.get(key, path), path, key=len)
    return [spellings[key] for key, _ in weights.most_common()]


def _identity(path: str) -> str:
    """One file has another path in each checkout."""
    return "/".join(path.split("/")[-2:])
