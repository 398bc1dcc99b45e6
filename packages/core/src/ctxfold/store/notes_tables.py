"""The tables of notes. A shelf holds the notes of one owner for one project, and every other row hangs from one."""

from sqlalchemy import BigInteger, Boolean, Column, Integer, LargeBinary, MetaData, Table, Text

_metadata = MetaData()

shelves = Table(
    "ctxfold_shelves",
    _metadata,
    Column("number", BigInteger, primary_key=True),
    Column("tenant", Text),
    Column("user_id", Text),
    Column("private", Boolean),
    Column("project", Text),
    Column("size", Integer),
    Column("length", BigInteger),
    Column("revision", BigInteger),
)
notes = Table(
    "ctxfold_notes",
    _metadata,
    Column("number", BigInteger, primary_key=True),
    Column("shelf", BigInteger),
    Column("id", Text),
    Column("text", Text),
    Column("date", Text),
    Column("source", Text),
    Column("pinned", Boolean),
    Column("replaces", Text),
    Column("terms", Text),
)
postings = Table(
    "ctxfold_note_terms", _metadata, Column("shelf", BigInteger), Column("term", Text), Column("note", BigInteger)
)
counts = Table(
    "ctxfold_term_counts", _metadata, Column("shelf", BigInteger), Column("term", Text), Column("notes", Integer)
)
vectors = Table(
    "ctxfold_note_vectors", _metadata, Column("note", BigInteger), Column("model", Text), Column("vector", LargeBinary)
)
