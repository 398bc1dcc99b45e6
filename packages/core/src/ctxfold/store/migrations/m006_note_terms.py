"""Indexes again the notes whose terms have changed: Portuguese rules no longer apply to English words."""

from sqlalchemy import Connection, text

from ctxfold.text.terms import terms_of

_BATCH = 2_000
_READ = "SELECT number, shelf, text, terms FROM ctxfold_notes WHERE number > :after ORDER BY number LIMIT :batch"
_REWRITE = (
    "UPDATE ctxfold_notes SET terms = :terms WHERE number = :note",
    "UPDATE ctxfold_shelves SET length = length + :growth WHERE number = :shelf",
)
_REMOVE = (
    "DELETE FROM ctxfold_note_terms WHERE shelf = :shelf AND term = :term AND note = :note",
    "UPDATE ctxfold_term_counts SET notes = notes - 1 WHERE shelf = :shelf AND term = :term",
    "DELETE FROM ctxfold_term_counts WHERE shelf = :shelf AND term = :term AND notes = 0",
)
_ADD = (
    "INSERT INTO ctxfold_note_terms VALUES (:shelf, :term, :note)",
    "INSERT INTO ctxfold_term_counts VALUES (:shelf, :term, 1)"
    " ON CONFLICT (shelf, term) DO UPDATE SET notes = ctxfold_term_counts.notes + 1",
)


def apply(connection: Connection) -> None:
    after = 0
    while rows := connection.execute(text(_READ), {"after": after, "batch": _BATCH}).all():
        for note, shelf, said, stored in rows:
            if (old := stored.split()) != (new := terms_of(said)):
                _reindex(connection, {"note": note, "shelf": shelf}, old, new)
        after = rows[-1].number


def _reindex(connection: Connection, key: dict[str, int], old: list[str], new: list[str]) -> None:
    for statement in _REWRITE:
        connection.execute(text(statement), {**key, "terms": " ".join(new), "growth": len(new) - len(old)})
    for statements, terms in ((_REMOVE, set(old) - set(new)), (_ADD, set(new) - set(old))):
        for statement in statements if terms else ():
            connection.execute(text(statement), [{**key, "term": term} for term in terms])
