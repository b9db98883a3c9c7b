"""A whole call, segments and PyTorch's kernels alike, as one CUDA graph, which spares the host."""

import gc
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from typing import Any, Self

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from vdcores.api.compiled import Compiled
from vdcores.torch_backend.watch import places

_COPIED_BYTES = 2**20  # a smaller argument is copied in for each call, and so may be a new tensor each time
_ASKS_THE_DEVICE = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)

Call = Callable[..., Sequence[Any]]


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
                self.written.update(map(_memory, _tensors(given)))
        self.devices.update(tensor.device for tensor in _tensors((args, kwargs)))
        self.repeatable &= op.namespace == "aten" and not any(tag in op.tags for tag in _ASKS_THE_DEVICE)
        return result


def rehearse(call: Call, arguments: Sequence[Any]) -> tuple[Sequence[Any], set[int] | None]:
    """Makes the call. With its results come the arguments that it writes; None if it cannot be replayed."""
    with _Observer() as seen:
        results = call(*arguments)
    given = {at: x for at, x in enumerate(arguments) if torch.is_tensor(x)}
    written = {at for at, x in given.items() if _memory(x) in seen.written}
    fresh = {_memory(x) for x in _tensors(results)} - set(map(_memory, given.values()))
    plain = (
        len(fresh) == len(results)  # so all are tensors, and none is a view of another or of an argument
        and not (torch.is_grad_enabled() and any(x.requires_grad for x in given.values()))
        and not any(isinstance(given[at], torch.nn.Parameter) for at in written)
        and len(seen.devices | {x.device for x in (*given.values(), *results)}) == 1
    )
    return results, written if plain and seen.repeatable else None


class Replay:
    @classmethod
    def recorded(
        cls,
        call: Call,
        arguments: Sequence[Any],
        steps: Sequence[Compiled],
        written: set[int],
        weights: set[int],
    ) -> Self | None:
        """`written` and `weights` are places among the arguments. The segments watch their own weights."""
        replay = cls(arguments, written, weights)
        try:
            replay._record(call, arguments, steps)
        except RuntimeError as error:
            warnings.warn(f"vdcores launches this graph's kernels one by one: {error}", stacklevel=2)
            return None
        return replay

    def __init__(self, arguments: Sequence[Any], written: Collection[int], weights: Collection[int]) -> None:
        given = {at: x for at, x in enumerate(arguments) if torch.is_tensor(x)}
        self._device = next(iter(given.values())).device
        self._graph, self._stream = torch.cuda.CUDAGraph(), None
        self._results: list[torch.Tensor] = []
        self._own = {
            at: torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device)
            for at, x in given.items()
            if at not in written and _is_copied(x)
        }
        by_type = defaultdict(list)
        for at, own in self._own.items():
            by_type[own.dtype].append(at)
        self._copies = [([self._own[at] for at in group], group) for group in by_type.values()]
        self._resident = [at for at in given if at not in self._own and at not in weights]
        self._places = places([arguments[at] for at in self._resident])

    def _record(self, call: Call, arguments: Sequence[Any], steps: Sequence[Compiled]) -> None:
        with torch.cuda.device(self._device), ExitStack() as stack:
            stack.enter_context(
                torch.cuda.stream(torch.cuda.current_stream())
            )  # a failure would not restore it
            for step in steps:
                stack.enter_context(step.recording())
            if gc.isenabled():  # freeing a kernel or pinned memory would spoil the capture
                gc.disable()
                stack.callback(gc.enable)
            with torch.cuda.graph(self._graph, stream=torch.cuda.Stream(), capture_error_mode="relaxed"):
                self._results = list(call(*(self._own.get(at, x) for at, x in enumerate(arguments))))

    def fits(self, arguments: Sequence[Any]) -> bool:
        return places([arguments[at] for at in self._resident]) == self._places

    def __call__(self, arguments: Sequence[Any]) -> Sequence[Any]:
        if (stream := torch._C._cuda_getCurrentRawStream(self._device.index)) != self._stream:
            torch.cuda.synchronize(self._device)  # replays share their memory, so they must not overlap
            self._stream = stream
        for own, group in self._copies:
            if len(group) == 1:  # which spares the host the grouping
                own[0].copy_(arguments[group[0]])
            else:
                torch._foreach_copy_(own, [arguments[at] for at in group])
        self._graph.replay()
        return [result.clone() for result in self._results]

    def close(self) -> None:
        torch.cuda.synchronize(self._device)


def _is_copied(tensor: torch.Tensor) -> bool:
    stays = isinstance(tensor, torch.nn.Parameter) or hasattr(tensor, "_dynamo_static_input_type")
    dense = tensor.permute(tensor.dim_order()).is_contiguous()
    return not stays and dense and 0 < tensor.nbytes <= _COPIED_BYTES


def _tensors(tree: object) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if torch.is_tensor(leaf)]


def _memory(tensor: torch.Tensor) -> int:
    return torch._C._data_address(tensor)
