"""Some records of a result, in the layout in which it was shown: `rows 1-90 and total>100 fields id,total`.

The request comes in `ctx_decompress`'s `lines`. An argument of its own would be paid for on every call.
"""

import operator
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from ctxfold.filters.data import csv_data
from ctxfold.filters.data.json_data import TightWriter, as_text, from_json, from_repr, keyed_records, leaves
from ctxfold.filters.data.records import FEW_RECORDS, Raw, may_be_grouped, plain_number, sums_of
from ctxfold.text import tokens

_RANGE = re.compile(r"(\d{1,9})(?:\s*(-|\.\.|to)\s*(\d{0,9}))?")
_CONDITION = re.compile(r"(.*?\S)\s*(==|!=|<>|>=|<=|=|>|<|~| contains )\s*(.*)", re.S)
_AND = re.compile(r"""'[^']*'|"[^"]*"|(?<!\s)(\s++and\s++)""", re.I)
_REQUEST = re.compile(
    r"(?:(?:rows?|records?)\b:?\s*)?(?:where\s+)?(.*?)(?:(?:^|\s)fields\b[\s:]+([^=<>~]*))?", re.I | re.S
)
_USAGE = 'ask for lines="rows 51-200", or "rows state=failed and total>100 fields id,total" (= != < <= > >= ~)'
_LONGEST_REQUEST = 2_000
_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}
_NUMBER = re.compile(r"[-+]?(?:\d++\.?\d*|\.\d+)(?:e[-+]?\d{1,9})?", re.I)
_DATE = re.compile(r"\d{4}-\d\d")
_ZONE = re.compile(r":\d\d(?:\.\d{1,9})? ?(z|[-+]\d\d(?::?\d\d)?)$")
_QUANTITY = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?")  # 00700, +4420 and 12e3 are codes


class Unanswerable(Exception):
    """A request that cannot be answered. Its message tells the model what to ask instead."""


def page_of(wanted: int, length: int, fitting: Callable[[int], int]) -> tuple[int, int]:
    """Where a page starts and ends among so many items. `fitting` says how many make the page that starts at one."""
    start = end = 0
    for number in range(wanted):
        if number and end == length:
            raise Unanswerable(f"there {'is 1 page' if number == 1 else f'are {number} pages'}. Ask for one of those.")
        start, end = end, end + fitting(end)
    return start, end


def numbers_in(bounds: re.Match[str], last: int) -> range:
    """Those of a range that was matched as start, sign and end. It may be reversed, or open up to `last`."""
    start = int(bounds[1])
    end = int(bounds[3] or max(last, start)) if bounds[2] else start
    return range(min(start, end), max(start, end) + 1)


def rows_of(text: str, request: str, wanted_page: int, page_tokens: int) -> str | None:
    """A page of the records that a request asks for, by default of the longest list. None if the text holds none."""
    parts, table = _REQUEST.fullmatch(request.strip()[:_LONGEST_REQUEST]), csv_data.read(text)
    lists = {"": [dict(zip(table.names, row.cells, strict=True)) for row in table.rows]} if table else _lists_in(text)
    if not (parts and lists):
        return None
    listed, colon, rows = parts[1].partition(":")
    if not (colon and listed in lists):
        listed, rows = max(lists, key=lambda name: len(lists[name])), parts[1]
    items = lists[listed]
    records = [_fields_of(item) for item in items]
    known = list(dict.fromkeys(name for record in records for name in record))
    places, doubt = _matching(records, rows.strip(), known)
    doubt += table.doubt if table else ""
    names = [_field(name, known) for name in (parts[2] or "").split(",") if name.strip()]

    def written(start: int, end: int) -> str:
        if table and not names:
            return "\n".join([*table.heading, *(table.rows[at].text for at in places[start:end])])
        shown = [items[at] for at in places[start:end]]
        if names:
            shown = [{name: records[at][name] for name in names if name in records[at]} for at in places[start:end]]
        return TightWriter().rows(shown, original="laid out differently")

    def fitting(start: int) -> int:
        count = min(len(places) - start, page_tokens // 2)
        while count > 1 and (size := tokens.count(written(start, start + count))) > page_tokens:
            count = min(count - 1, count * page_tokens // size)
        return max(count, 1)  # one record makes a page, however long it is

    found = f"{len(places)} of {len(items)} records{f' in {listed}' if listed else ''} match{doubt}"
    if others := [f"{other}:" for other in lists if other != listed and len(lists[other]) > 1]:
        found += f"; for another list, put its name after rows: {', '.join(others[:8])}"
    if not places:
        return f"[{found}]"
    first, last = page_of(wanted_page, len(places), fitting)
    more = f". For more, repeat with page={wanted_page + 1}" if last < len(places) else ""
    part = f"; here are matches {first + 1}-{last}{more}" if first or more else ""
    if not first and (more or (names and len(places) > FEW_RECORDS)):  # too many to add up by reading
        sums = sums_of([dict(leaves(items[at])) for at in places], names)
        totals = "; ".join(f"{name}: {total}" for name, total in sums.items())
        found += f"; sums over all matches, of {totals}" if sums else ""
    return f"[{found}{part}]\n{written(first, last)}"


def _lists_in(text: str) -> dict[str, list[Any]]:
    block = re.search(r"^[\[{]$.*?(?:^[\]}]$|\Z)|^[\[{](?:.*[\]}])?", text, re.M | re.S)  # among headers or other lines
    documents = from_json(text) or from_repr(text) or (block and from_json(block[0])) or []
    return dict(_lists(documents[0] if len(documents) == 1 else documents, ""))


def _lists(value: Any, path: str) -> Iterator[tuple[str, list[Any]]]:
    if type(value) is str and value.startswith(("{", "[")) and (inner := from_json(value)):
        value = inner[0]
    if isinstance(value, dict):
        value = keyed_records(value) or value
    if isinstance(value, list) and value:
        yield path, value
        value = {str(at): item for at, item in enumerate(value[:20], 1) if isinstance(item, dict) and len(value) <= 20}
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _lists(member, f"{path}.{key}" if path else key)


def _fields_of(item: Any) -> dict[str, Any]:
    """A record's members by name, and nested ones by their path. A row with no names has 1, 2, 3."""
    if not isinstance(item, dict):
        return {str(at): cell for at, cell in enumerate(item, 1)} if isinstance(item, list | tuple) else {"value": item}
    fields = {}
    for key, member in item.items():
        fields[key] = member
        for name, inner in _fields_of(member).items() if isinstance(member, dict) else ():
            fields.setdefault(f"{key}.{name}", inner)
    return fields


def _field(asked: str, known: list[str]) -> str:
    asked = asked.strip(" \"'`")
    found = asked if asked in known else next((name for name in known if name.lower() == asked.lower()), None)
    if found is None:
        raise Unanswerable(f"no record has the field {asked[:60]!r}. The fields are {', '.join(known[:60])}.")
    return found


def _matching(records: list[dict[str, Any]], rows: str, known: list[str]) -> tuple[list[int], str]:
    """The places of the matching records, and a remark on those that are unsure, or on why none matches."""
    places = list(range(len(records)))
    unsure: dict[int, str] = {}
    for clause in _AND.sub(lambda one: "\0" if one[1] else one[0], rows).split("\0") if rows else ():
        if bounds := _RANGE.fullmatch(clause):
            numbers = numbers_in(bounds, len(records))
            places = [at for at in places if at + 1 in numbers]
        elif (condition := _CONDITION.fullmatch(clause)) and not re.search(r"(?i) or \S+ ?[=<>~]", clause):
            name, wanted = _field(condition[1], known), condition[3].strip("\"'")
            values = {at: as_text(records[at].get(name)) for at in places}
            verdicts = {at: _holds(value, condition[2], wanted) for at, value in values.items()}
            if may_be_grouped(as_text(record.get(name)) for record in records):  # both readings must agree
                whole = wanted.replace(".", "") if may_be_grouped([wanted]) else wanted
                others = {at: _holds(value.replace(".", ""), condition[2], whole) for at, value in values.items()}
                verdicts = {at: verdict if verdict == others[at] else None for at, verdict in verdicts.items()}
            places = [at for at in places if verdicts[at] is not False]
            if not places and (example := next(filter(None, values.values()), "")):
                return [], f"; {name} was compared with {wanted[:60]!r}, and has values such as {example[:60]!r}"
            unsure |= {at: f"{values[at][:40]!r} with {wanted[:40]!r}" for at in places if verdicts[at] is None}
        else:
            raise Unanswerable(f"{_USAGE}.")
    left = [unsure[at] for at in places if at in unsure]
    doubt = f"; {len(left)} more are left out, as there is no sure way to compare {left[0]}" if left else ""
    return [at for at in places if at not in unsure], doubt


def _holds(value: str, sign: str, wanted: str) -> bool | None:
    """Whether a value meets a condition. None if that is unsure, which the model is told."""
    if sign in _ORDERS:
        return _in_order(value.casefold(), _ORDERS[sign], wanted.casefold())
    if sign in ("~", " contains "):
        return wanted.casefold() in value.casefold()
    same = _equal(value, wanted)
    return same if same is None or sign in ("=", "==") else not same


def _equal(value: str, wanted: str) -> bool | None:
    """Whether two values are equal, or None if unsure. Words ignore case, but what holds digits may be an id."""
    if value == wanted or not value:
        return value == wanted or wanted.casefold() in ("null", "none")
    if value.casefold() == wanted.casefold():
        return None if any(map(str.isdigit, value)) else True
    texts = _amounts(value, wanted)
    is_typed = isinstance(value, Raw)
    if not all(map(_NUMBER.fullmatch, texts)):  # it may be the same amount in another notation, or a time of that day
        digits = {re.sub(r"\D", "", text).strip("0") for text in texts}
        is_alike = len(digits) == 1 and any(map(str.isdigit, value)) and _NUMBER.fullmatch(plain_number(wanted))
        return None if is_alike or (_DATE.match(wanted) and value.startswith(wanted)) else False
    if not (is_typed or all(map(_QUANTITY.fullmatch, texts))) or Decimal(texts[0]) != Decimal(texts[1]):
        return False
    may_be_versions = not is_typed and "." in wanted and texts == (value, wanted) and "." in value
    return None if may_be_versions else True


def _amounts(value: str, wanted: str) -> tuple[str, str]:
    """Both without the signs of an amount, unless those are of two currencies."""
    return (value, wanted) if {"$", "£"} <= {*value, *wanted} else (plain_number(value), plain_number(wanted))


def _in_order(value: str, compare: Callable[[Any, Any], bool], wanted: str) -> bool | None:
    """Compare numbers or dates. None if unsure, as with `9 kg` and `10 kg`; False for an empty value."""
    texts = _amounts(value, wanted)
    if all(map(_NUMBER.fullmatch, texts)):
        return compare(*map(Decimal, texts))
    if not any(map(str.isdigit, value)):
        # "n/a" is not above 100, and the alphabet does not say whether "high" is above "medium".
        return (
            bool(value) and not any(map(str.isdigit, wanted)) and (compare(value, wanted) if value == wanted else None)
        )
    shapes = {re.sub(r"\d", "0", text) for text in (value, wanted)}
    are_dates = _DATE.match(value) and re.match(r"\d{4}(?:-\d\d|$)", wanted)
    are_padded = len(shapes) == 1 and re.fullmatch(r"[^0-]*(?:[^\W\d]-)?0[0:]*[^0]*", shapes.pop())
    if are_dates and (zone := _zone_of(wanted)) and _zone_of(value) != zone:
        return None
    if are_dates:  # all of a day is within `<=` that day, and `T` or a space before the time is all one
        return compare(value[: len(wanted)].replace("t", " "), wanted.replace("t", " "))
    return compare(value, wanted) if are_padded else None


def _zone_of(time: str) -> str:
    return re.sub(r"\+00:?00", "z", zone[1]) if (zone := _ZONE.search(time)) else ""
