"""The ledger gains money, control groups, keys and signs of harm. Older rows count none of them."""

from sqlalchemy import Connection

_COUNTS = (
    "started cached_replies capped deferred system_tokens tool_tokens losses loss_tokens"
    " tool_calls fetches repeats edits failed_edits edits_after_fold failed_after_fold"
)


def apply(connection: Connection) -> None:
    figures = [f"{name} DOUBLE PRECISION NOT NULL DEFAULT 0" for name in ("dollars", "priced")]
    figures += [f"{name} BIGINT NOT NULL DEFAULT 0" for name in _COUNTS.split()]
    labels = [f"{name} TEXT NOT NULL DEFAULT ''" for name in ("api_key", "arm", "lot")]
    for table, columns in (("ctxfold_calls", figures + labels), ("ctxfold_totals", figures)):
        for column in columns:
            connection.exec_driver_sql(f"ALTER TABLE {table} ADD COLUMN {column}")
    connection.exec_driver_sql("CREATE INDEX ctxfold_calls_losses ON ctxfold_calls (at) WHERE losses > 0")
