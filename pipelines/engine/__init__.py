"""Holds what every stage runs on: runners, markers of finished tasks, and progress."""

import logging


def _import_beam() -> None:
    """Imports Beam without its warning that BigQuery's client is missing.

    Beam gives that to the root logger, which would also set the logging up before the host program could.
    """
    root, handler = logging.getLogger(), logging.NullHandler()

    def is_wanted(record: logging.LogRecord) -> bool:
        return not str(record.msg).startswith("apitools not found")

    root.addHandler(handler)
    root.addFilter(is_wanted)
    try:
        import apache_beam  # noqa: F401
    finally:
        root.removeFilter(is_wanted)
        root.removeHandler(handler)


_import_beam()
