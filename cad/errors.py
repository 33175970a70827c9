"""Problems that the user can act on. Each message is one line that names the cause."""

from collections.abc import Iterable

_MOST_NAMED = 5


class CadError(Exception):
    """Input, data or weights that cannot be used."""


class UsageError(CadError):
    """A wrong call: the command line exits with status 2."""


class MissingExtra(CadError):
    """A feature whose packages are not in the base install."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(f"{feature} needs more packages: in the project's folder, run `pip install '.[{extra}]'`")


class ImageError(CadError):
    """An image that cannot be analysed: its result is `failed`."""


class WrongKind(ImageError):
    """A sound file that this tool is not meant for: its result is `skipped`."""


class OtherForm(WrongKind):
    """A view in a form that is not analysed, such as raw or tomosynthesis. Its usual form may be there too."""


class UnusableImage(WrongKind):
    """Skipped too, but it may be a view that should have been read, so its exam cannot be called normal."""


def first_line(error: BaseException) -> str:
    """A library's message, cut to fit into one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def first_few(names: Iterable[str]) -> str:
    """Examples for a message, each named once."""
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:_MOST_NAMED]) + (" and more" if len(distinct) > _MOST_NAMED else "")
