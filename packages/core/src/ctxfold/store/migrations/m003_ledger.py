"""The ledger: a row for each call, running totals so that reports need not read them, and when expiry last ran."""

from sqlalchemy import Connection

_COUNTS = (
    "calls measured observed faults folds retrievals finished failed drops"
    " tokens_before tokens_after filtered deduplicated folded added_tools added_memory summarizer_tokens"
    " retrieval_tokens projected_tokens estimated_tokens lost_tokens input cache_read cache_write output"
)
_COSTS = "cost estimated_cost baseline projected summarizer_cost retrieval_cost fold_cost routing_cost drop_cost"

_STATEMENTS = (
    """CREATE TABLE ctxfold_calls (
        id TEXT PRIMARY KEY, at DOUBLE PRECISION NOT NULL, tenant TEXT NOT NULL, user_id TEXT NOT NULL,
        conversation TEXT NOT NULL, task TEXT NOT NULL, model TEXT NOT NULL, asked_model TEXT NOT NULL,
        key TEXT NOT NULL, position INTEGER NOT NULL, cause TEXT NOT NULL, {figures}, trail TEXT NOT NULL)""",
    "CREATE INDEX ctxfold_calls_at ON ctxfold_calls (at)",
    "CREATE INDEX ctxfold_calls_key ON ctxfold_calls (key, at)",
    "CREATE INDEX ctxfold_calls_conversation ON ctxfold_calls (conversation, at)",
    "CREATE INDEX ctxfold_calls_drops ON ctxfold_calls (at) WHERE cause > ''",
    """CREATE TABLE ctxfold_totals (
        kind TEXT NOT NULL, name TEXT NOT NULL, tenant TEXT NOT NULL, user_id TEXT NOT NULL, day TEXT NOT NULL,
        model TEXT NOT NULL, asked_model TEXT NOT NULL, {figures},
        PRIMARY KEY (kind, name, tenant, user_id, day, model, asked_model)) {clustered}""",
    """CREATE TABLE ctxfold_outputs (
        source TEXT NOT NULL, tool TEXT NOT NULL, filter TEXT NOT NULL, tenant TEXT NOT NULL, user_id TEXT NOT NULL,
        day TEXT NOT NULL, outputs BIGINT NOT NULL, tokens_before BIGINT NOT NULL, tokens_after BIGINT NOT NULL,
        largest BIGINT NOT NULL,
        PRIMARY KEY (source, tool, filter, tenant, user_id, day)) {clustered}""",
    "CREATE TABLE ctxfold_chores (name TEXT PRIMARY KEY, done_at DOUBLE PRECISION NOT NULL)",
)


def apply(connection: Connection) -> None:
    # Costs come first: ranking reads them from every row, and early columns are the quickest to reach.
    figures = [f"{name} DOUBLE PRECISION NOT NULL" for name in _COSTS.split()]
    figures += [f"{name} BIGINT NOT NULL" for name in _COUNTS.split()]
    clustered = "WITHOUT ROWID" if connection.dialect.name == "sqlite" else ""
    for statement in _STATEMENTS:
        connection.exec_driver_sql(statement.format(figures=", ".join(figures), clustered=clustered))
