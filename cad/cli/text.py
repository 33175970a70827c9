"""Users' text on its way to the terminal."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

    from cad.threads import Progress


def printable(text: str) -> str:
    """A file name can hold line breaks and escape sequences, which a terminal would obey."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def plain_console(stderr: bool = False) -> "Console":
    """It takes no [brackets] for markup and no :colons: for emoji, and breaks no line."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def progress_bar(what: str) -> "Progress":
    from rich.progress import track

    console = plain_console(stderr=True)
    return lambda steps, total: track(
        steps, what, total, console=console, transient=True, disable=not console.is_terminal
    )
