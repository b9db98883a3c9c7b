"""The `vdcores` command. Each command imports what it needs, so that `--help` answers at once."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vdcores.errors import InputError, RunError
from vdcores_app.launch import RUN_SUFFIX, Launch, is_saved_run

if TYPE_CHECKING:
    from vdcores.formats.scenario import Scenario

app = typer.Typer(
    help="Decoupled load, compute and store virtual cores: compile, run and look at a GPU workload.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class Backend(StrEnum):
    AUTO = "auto"
    CUDA = "cuda"
    SIM = "sim"


_FILE_HELP = "A built-in scenario's name, a scenario file, or a model's config.json or folder."
File = Annotated[str, typer.Argument(metavar="FILE", help=_FILE_HELP)]
BackendOption = Annotated[Backend, typer.Option(help="auto takes cuda where a suitable GPU is, else sim.")]
Sets = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting; repeatable.")]
Device = Annotated[int, typer.Option(min=0, metavar="N", help="The GPU to use.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


@app.command()
def ui(
    file: Annotated[str | None, typer.Argument(metavar="FILE", help=f"{_FILE_HELP} Or a saved run.")] = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, metavar="N", help="The first free from 8501 by default.")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
    sets: Sets = None,
    device: Device = 0,
    as_json: Json = False,
) -> None:
    """Open the workbench, on 127.0.0.1."""
    from vdcores_app import server

    with _exit_statuses():
        _check_opening(file, sets)
        port = server.choose_port(port)
    tunnel = server.tunnel_command(port)
    if as_json:
        _print_json({"url": server.url(port), "tunnel": tunnel})
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # the server's own messages are not JSON
    else:
        typer.echo(f"VDCores Workbench is at {server.url(port)} (Ctrl-C stops it)")
        if tunnel:
            typer.echo(f"To reach it, run this on your own machine first:\n  {tunnel}")
    server.serve(Launch(file, _overrides(sets), device), port, browser)


@app.command()
def check(
    file: File,
    disassemble: Annotated[bool, typer.Option("--disassemble", help="Also print the program.")] = False,
    sm: Annotated[int | None, typer.Option(min=0, metavar="N", help="Disassemble this SM alone.")] = None,
    sets: Sets = None,
    device: Annotated[int, typer.Option(min=0, metavar="N", help="No effect: check uses no GPU.")] = 0,
    as_json: Json = False,
) -> None:
    """Read, compile and verify; print the program's sizes."""
    with _exit_statuses():
        scenario = _load(file, sets)
        from vdcores import runner
        from vdcores.compiler.disassemble import disassemble as listing_of
        from vdcores_app import figures

        program = runner.check(scenario)
        listing = listing_of(program, sm) if disassemble or sm is not None else None
    if as_json:
        names = ("micro_ops", "dependencies", "program_bytes", "resolved")
        result = {"scenario": scenario.name} | {name: getattr(program, name) for name in names}
        _print_json(result if listing is None else result | {"disassembly": listing})
        return
    rows = {
        "Micro-ops": f"{program.micro_ops:,}",
        "Dependencies": f"{program.dependencies:,}",
        "Program": figures.size(program.program_bytes),
        "Resolved": figures.pairs(program.resolved),
    }
    _print_table(f"{scenario.name}: compiled and verified", rows.items())
    if listing is not None:
        typer.echo(f"\n{listing}")


@app.command()
def run(
    file: File,
    backend: BackendOption = Backend.AUTO,
    check: Annotated[bool, typer.Option("--check", help="Compare values with the plain reference.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="X.vdrun", help="Save the run and its trace.")] = None,
    sets: Sets = None,
    device: Device = 0,
    as_json: Json = False,
) -> None:
    """Run one step; print its latency, floor and overlap."""
    with _exit_statuses():
        if out is not None:
            _check_output(out)
        scenario = _load(file, sets)
        from vdcores import runner
        from vdcores.formats.vdrun import save_run
        from vdcores_app import figures

        result = runner.run(scenario, backend=backend.value, check=check, device=device)
        if out is not None:
            save_run(result, out)
    summary = result.summary
    if as_json:
        _print_json(summary.model_dump(exclude=None if check else {"max_error"}))
        return
    rows = {figure.name: f"{figure.value} ({figure.note})" for figure in figures.headline(summary)}
    rows |= figures.details(summary) | ({"Saved": str(out)} if out else {})
    _print_table(f"{summary.scenario} on {summary.backend}. {figures.provenance(summary)}.", rows.items())


@app.command()
def generate(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model's folder or Hugging Face name.")],
    prompt: Annotated[str, typer.Option(metavar="TEXT", help="The text to continue.")],
    max_new_tokens: Annotated[int, typer.Option(min=1, metavar="N", help="Stop after this many.")] = 64,
    chat: Annotated[bool, typer.Option("--chat", help="Wrap the prompt in the chat template.")] = False,
    backend: BackendOption = Backend.AUTO,
    sets: Sets = None,
    device: Device = 0,
    as_json: Json = False,
) -> None:
    """Continue a prompt with greedy decoding."""
    from vdcores import generation

    with _exit_statuses():
        result = generation.generate(
            model,
            prompt,
            max_new_tokens=max_new_tokens,
            backend=backend.value,
            chat=chat,
            device=device,
            overrides=_overrides(sets),
            on_text=None if as_json else lambda text: typer.echo(text, nl=False),
        )
    if as_json:
        _print_json({"text": result.text, "token_ids": list(result.token_ids), "backend": result.backend})
    else:
        typer.echo()
        typer.echo(f"{len(result.token_ids)} tokens on {result.backend}", err=True)


@contextmanager
def _exit_statuses() -> Iterator[None]:
    """2 for bad input and 1 for a failed run, each with its message and no traceback."""
    try:
        yield
    except (InputError, RunError, OSError, MemoryError) as error:
        typer.echo(f"error: {str(error) or 'out of memory'}", err=True)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None


def _overrides(sets: list[str] | None) -> dict[str, str]:
    overrides = {}
    for item in sets or []:
        key, equals, value = item.partition("=")
        if not (key.strip() and equals):
            raise InputError(f"--set takes KEY=VALUE, such as granularity=16KB, not '{item}'")
        overrides[key.strip()] = value.strip()
    return overrides


def _load(file: str, sets: list[str] | None) -> "Scenario":
    from vdcores.formats.load import load

    return load(file).with_settings(_overrides(sets))


def _check_opening(file: str | None, sets: list[str] | None) -> None:
    """Refuses in the terminal what the page could not open."""
    if file is not None and not is_saved_run(file):
        _load(file, sets)
    elif sets:
        raise InputError("--set needs a scenario to act on; give one as FILE")
    elif file is not None:
        from vdcores.formats.vdrun import load_run

        load_run(Path(file))


def _check_output(path: Path) -> None:
    if not is_saved_run(path.name):
        raise InputError(f"--out {path}: the name of a saved run ends in {RUN_SUFFIX}")
    if path.is_dir():
        raise InputError(f"--out {path}: that is a folder; give a file's name")
    if not path.parent.is_dir():
        raise InputError(f"--out {path}: there is no folder {path.parent}; make it first")
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"--out {path}: no permission to write there; give another path")


def _print_json(result: dict[str, Any]) -> None:
    typer.echo(json.dumps(result))


def _print_table(title: str, rows: Iterable[tuple[str, str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(Column(style="dim", no_wrap=True), Column(overflow="fold"), box=None, show_header=False)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(title, style="bold", soft_wrap=True)
    console.print(table)


def main() -> None:
    app(prog_name="vdcores")
