"""`vdcores generate`."""

from typing import Annotated

import typer

from vdcores_app.cli.options import Backend, BackendOption, Device, Json, Sets, overrides
from vdcores_app.cli.output import exit_statuses, print_json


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
    from vdcores.policy import from_command_line

    with exit_statuses():
        result = generation.generate(
            model,
            prompt,
            max_new_tokens=max_new_tokens,
            backend=backend.value,
            chat=chat,
            device=device,
            overrides=from_command_line(overrides(sets)),
            on_text=None if as_json else lambda text: typer.echo(text, nl=False),
        )
    if as_json:
        print_json({"text": result.text, "token_ids": list(result.token_ids), "backend": result.backend})
    else:
        typer.echo()
        typer.echo(f"{len(result.token_ids)} tokens on {result.backend}", err=True)
