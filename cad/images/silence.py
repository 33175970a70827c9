"""Keeps libraries' warnings and log lines, which quote header values, from reaching anyone."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_QUOTING_LIBRARIES = ("pydicom", "highdicom", "PIL", "imagecodecs")
_is_silenced = ContextVar("is_silenced", default=False)


class _MatchesWhileSilenced(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _is_silenced.get()


class _SilencedWarning(Warning, metaclass=_MatchesWhileSilenced):
    """To a warnings filter, this is every warning of a silenced thread and none of another."""


@contextmanager
def silenced() -> Iterator[None]:
    """Affects the calling thread only. `warnings.catch_warnings` swaps global state, so threads undo each other."""
    if not warnings.filters or warnings.filters[0][2] is not _SilencedWarning:
        warnings.simplefilter("ignore", _SilencedWarning)
    for name in list(logging.root.manager.loggerDict):
        if name.startswith(_QUOTING_LIBRARIES):
            logging.getLogger(name).addFilter(_may_be_logged)
    token = _is_silenced.set(True)
    try:
        yield
    finally:
        _is_silenced.reset(token)


def _may_be_logged(record: logging.LogRecord) -> bool:
    return not _is_silenced.get()
