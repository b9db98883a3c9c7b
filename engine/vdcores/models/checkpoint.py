"""Weights from safetensors files, read a few rows at a time."""

from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from vdcores.errors import InputError
from vdcores.formats.source import read_json
from vdcores.graph.graph import Graph
from vdcores.graph.tensor import BF16, Array, Role, Tensor
from vdcores.models.decoder import EMBEDDING, HEAD

SINGLE_FILE = "model.safetensors"
INDEX_FILE = "model.safetensors.index.json"
_DTYPES = ("BF16", "F16", "F32")


class Checkpoint:
    """The `Weights` of a model folder. Opening it checks every weight of `graph`, before any is read."""

    def __init__(self, folder: Path, graph: Graph) -> None:
        self._folder = folder
        shards = [_open(folder / name) for name in shard_names(folder)]
        self._shard_of = {name: shard for shard in shards for name in shard.keys()}  # noqa: SIM118
        weights = [tensor for tensor in graph.sources if tensor.role is Role.WEIGHT]
        for tensor in weights:
            for copy in range(tensor.copies):
                self._check(tensor.copy_name(copy), tensor.shape)
        if {EMBEDDING, HEAD} & {tensor.name for tensor in weights} == {EMBEDDING}:
            self._check_tied()

    def read(self, tensor: Tensor, copy: int, rows: slice, xp: ModuleType) -> Array:
        return xp.asarray(self._bits(tensor.copy_name(copy), rows))

    def _stored(self, name: str) -> Any:
        return self._shard_of[name].get_slice(name)

    def _bits(self, name: str, rows: slice) -> Array:
        stored = self._stored(name)
        length, *rest = stored.get_shape()
        first, stop, _ = rows.indices(length)
        if first >= stop:
            return np.empty((0, *rest), np.uint16)
        return stored[first:stop].astype(BF16, copy=False).view(np.uint16)

    def _check(self, name: str, shape: tuple[int, ...]) -> None:
        mend = "check that config.json belongs to these weights"
        if name not in self._shard_of:
            raise InputError(f"{self._folder}: the checkpoint has no tensor '{name}'; {mend}")
        stored = self._stored(name)
        if (dtype := stored.get_dtype()) not in _DTYPES:
            raise InputError(
                f"{self._folder}: '{name}' is {dtype}; use a checkpoint in one of {', '.join(_DTYPES)}"
            )
        if (found := tuple(stored.get_shape())) != shape:
            raise InputError(f"{self._folder}: '{name}' has shape {found}, not {shape}; {mend}")

    def _check_tied(self) -> None:
        """Some tied models store the table twice. Its first rows tell a copy from a head trained apart."""
        sample = slice(0, 64)
        if HEAD in self._shard_of:
            self._check(HEAD, tuple(self._stored(EMBEDDING).get_shape()))
            if not np.array_equal(self._bits(HEAD, sample), self._bits(EMBEDDING, sample)):
                raise InputError(
                    f"{self._folder}: config.json ties '{HEAD}' to '{EMBEDDING}', but they differ; "
                    "set tie_word_embeddings to false"
                )


def shard_names(folder: Path) -> list[str]:
    """The files that hold a folder's weights."""
    if (folder / SINGLE_FILE).exists():
        return [SINGLE_FILE]
    if (index := folder / INDEX_FILE).exists():
        files = read_json(index).get("weight_map")
        if not isinstance(files, dict) or not all(map(_is_shard_name, files.values())):
            raise InputError(f"{index}: 'weight_map' must name a .safetensors file beside it for each tensor")
        return sorted(set(files.values()))
    if pickled := next(folder.glob("*.bin"), None):
        raise InputError(f"{pickled}: pickled weights are not read; convert them to safetensors")
    raise InputError(
        f"{folder}: there is no {SINGLE_FILE} or {INDEX_FILE}; only safetensors weights are read "
        "(a config.json on its own runs with seeded ones)"
    )


def _is_shard_name(name: object) -> bool:
    return isinstance(name, str) and name.endswith(".safetensors") and Path(name).name == name


def _open(path: Path) -> Any:
    try:
        return safe_open(path, framework="numpy")
    except FileNotFoundError:
        raise InputError(f"{path}: this part of the checkpoint is missing; download it again") from None
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path}: cut short or damaged ({error}); download it again") from None
