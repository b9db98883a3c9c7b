"""Watching one call, to learn whether a CUDA graph could stand in for the next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from vdcores.torch_backend.watch import address

_ASKS_THE_DEVICE = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)

Call = Callable[..., Sequence[Any]]


@dataclass(frozen=True)
class Effects:
    written: set[int]  # places among the arguments
    draws: bool  # random numbers, on a GPU


def rehearse(call: Call, arguments: Sequence[Any]) -> tuple[Sequence[Any], Effects | None]:
    """Makes the call. With its results come its other effects; None if it cannot be replayed."""
    drawn = _drawn()
    with _Observer() as seen:
        results = call(*arguments)
    given = {at: x for at, x in enumerate(arguments) if torch.is_tensor(x)}
    written = {at for at, x in given.items() if address(x) in seen.written}
    fresh = set(map(address, _tensors(results))) - set(map(address, given.values()))
    plain = (
        len(fresh) == len(results)  # so all are tensors, and none is a view of another or of an argument
        and not (torch.is_grad_enabled() and any(x.requires_grad for x in given.values()))
        and not any(isinstance(given[at], torch.nn.Parameter) for at in written)
        and len(seen.devices | {x.device for x in (*given.values(), *results)}) == 1
    )
    return results, Effects(written, _drawn() != drawn) if plain and seen.repeatable else None


class _Observer(TorchDispatchMode):
    """Sees PyTorch's kernels: which memory they write, and whether a replay would do the same."""

    def __init__(self) -> None:
        super().__init__()
        self.written: set[int] = set()
        self.devices: set[torch.device] = set()
        self.repeatable = True

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        for at, parameter in enumerate(op._schema.arguments):
            if parameter.alias_info and parameter.alias_info.is_write:
                given = args[at] if at < len(args) else (kwargs or {}).get(parameter.name)
                self.written.update(map(address, _tensors(given)))
        self.devices.update(tensor.device for tensor in _tensors((args, kwargs)))
        self.repeatable &= op.namespace == "aten" and not any(tag in op.tags for tag in _ASKS_THE_DEVICE)
        return result


def _drawn() -> list[int]:
    return [generator.get_offset() for generator in torch.cuda.default_generators]


def _tensors(tree: object) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if torch.is_tensor(leaf)]
