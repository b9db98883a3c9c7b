"""What commands print, and the status that they end with."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer

from vdcores.errors import InputError, RunError

if TYPE_CHECKING:
    from rich.console import Console


@contextmanager
def exit_statuses() -> Iterator[None]:
    """2 for bad input and 1 for a failed run, each with its message and no traceback."""
    try:
        yield
    except (InputError, RunError, OSError, MemoryError) as error:
        typer.echo(f"error: {str(error) or 'out of memory'}", err=True)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None


def print_json(result: dict[str, Any]) -> None:
    typer.echo(json.dumps(result, default=str))


def print_table(title: str, rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> None:
    """Names and values; or, with a header, columns of figures, of which the last may be words."""
    from rich.table import Column, Table

    if header:
        columns = [Column(name, justify="right", overflow="fold") for name in header]
        columns[0].justify, columns[-1].justify = "left", "right" if header[-1] else "left"
    else:
        columns = [Column(style="dim", overflow="fold"), Column(overflow="fold")]
    table = Table(*columns, box=None, show_header=bool(header), header_style="dim")
    for row in rows:
        table.add_row(*row)
    console = _console()
    console.print(title, style="bold", soft_wrap=True)
    console.print(table)


def print_list(title: str, lines: Iterable[str]) -> None:
    console = _console()
    console.print(title, style="bold", soft_wrap=True)
    for line in lines:
        console.print(f" {line}", soft_wrap=True)


def _console() -> "Console":
    """Into a file or a pipe, rows are not folded."""
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 240
    return console
