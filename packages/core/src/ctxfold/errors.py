"""The errors that ctxfold raises on purpose."""


class CtxfoldError(Exception):
    """Something the user can mend; the message names the cause."""


class SettingsError(CtxfoldError, ValueError):
    """A setting or argument has a value that cannot work."""


class StoreError(CtxfoldError):
    """The store cannot be opened, read or written."""
