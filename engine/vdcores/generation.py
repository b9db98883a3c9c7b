"""Greedy text generation: one step of the engine for each token."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from types import MappingProxyType

import numpy as np

from vdcores.backends import Machine, choose_backend, open_machine
from vdcores.errors import InputError
from vdcores.models.config import ModelConfig
from vdcores.models.decoder import decoder
from vdcores.models.folder import ModelFolder
from vdcores.models.tokenizer import Tokenizer
from vdcores.settings import MAX_CONTEXT, Settings

_SIMULATED_SMS = 4  # values do not depend on the count, and few SMs are quick to simulate


@dataclass(frozen=True)
class Generation:
    text: str  # of the new tokens, without special ones
    token_ids: list[int]  # the new tokens, with the end token if one came
    backend: str


def generate(
    model: str | Path,
    prompt: str,
    *,
    max_new_tokens: int = 64,
    backend: str = "auto",
    chat: bool = False,
    device: int = 0,
    overrides: Mapping[str, object] = MappingProxyType({}),
    on_text: Callable[[str], None] | None = None,
) -> Generation:
    """Continues `prompt` with a model folder or a Hugging Face name. `on_text` gets the text as it comes."""
    chosen = choose_backend(backend, device)
    settings = _settings(overrides, chosen)
    folder = ModelFolder.locate(model)
    config, tokenizer = folder.config(), Tokenizer(folder)
    prompt_ids, end_tokens = tokenizer.encode(prompt, chat), tokenizer.end_tokens()
    graph = decoder(config, [len(prompt_ids)], _capacity(config, prompt_ids, max_new_tokens))
    stream = _TextStream(on_text)
    token_ids: list[int] = []
    with open_machine(graph, folder.checkpoint(graph), settings, chosen, device) as machine:
        for token in islice(_greedy_tokens(machine, prompt_ids), max_new_tokens):
            token_ids.append(token)
            if token in end_tokens:
                break
            # A character may span tokens. Until its last byte comes, it decodes as U+FFFD.
            stream.extend_to(tokenizer.continuation(prompt_ids, token_ids).rstrip("\ufffd"))
    text = tokenizer.continuation(prompt_ids, token_ids)
    stream.extend_to(text)
    return Generation(text, token_ids, chosen)


def _settings(overrides: Mapping[str, object], backend: str) -> Settings:
    for key in ("batch", "context"):
        if key in overrides:
            raise InputError(f"{key}: does not apply to generation, which follows one prompt; leave it out")
    settings = Settings().updated(overrides)
    return settings.updated({"sms": _SIMULATED_SMS}) if backend == "sim" and not settings.sms else settings


def _capacity(config: ModelConfig, prompt_ids: list[int], max_new_tokens: int) -> int:
    if max_new_tokens < 1:
        raise InputError(f"max_new_tokens must be at least 1, not {max_new_tokens}")
    if not prompt_ids:
        raise InputError("the prompt is empty; give some text to continue")
    if max(prompt_ids) >= config.vocab_size:
        raise InputError(
            f"the prompt has token {max(prompt_ids)}, but vocab_size is {config.vocab_size}; "
            "check that the tokenizer belongs to this model"
        )
    capacity, limit = len(prompt_ids) + max_new_tokens, min(config.max_position_embeddings, MAX_CONTEXT)
    if capacity > limit:
        raise InputError(
            f"{len(prompt_ids)} prompt tokens and {max_new_tokens} new ones exceed the {limit} positions "
            "available; shorten the prompt or ask for fewer"
        )
    return capacity


def _greedy_tokens(machine: Machine, prompt_ids: list[int]) -> Iterator[int]:
    sequence = list(prompt_ids)
    for position, token in enumerate(sequence):  # which grows as it is read
        machine.write("tokens", np.array([token]))
        machine.write("positions", np.array([position]))
        machine.step()
        if position + 1 == len(sequence):
            sequence.append(int(machine.read("token")[0, 0]))
            yield sequence[-1]


@dataclass
class _TextStream:
    """Passes on the part of a growing text that it has not passed on yet."""

    on_text: Callable[[str], None] | None
    sent: int = 0

    def extend_to(self, text: str) -> None:
        if self.on_text and len(text) > self.sent:
            self.on_text(text[self.sent :])
            self.sent = len(text)
