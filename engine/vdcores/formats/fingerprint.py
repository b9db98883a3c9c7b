"""Telling one folder's weights from another's, without a path and without reading them all."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from safetensors import SafetensorError, safe_open

from vdcores.errors import InputError

WEIGHT_FILES = "*.safetensors"

_SAMPLE_BYTES = 4096
_SAMPLES_OF_A_FILE = 64
_SMALL_TENSOR_BYTES = 64 << 10  # norms and biases, which are read whole
_BYTES_FOR_A_SAMPLE = 16 << 20  # of a larger tensor

Sampler = Callable[[BinaryIO], Iterator[bytes]]


def fingerprint(folder: Path, files: str = WEIGHT_FILES) -> str:
    """Two digests, end to end: of samples spread through each file, and of samples of each tensor."""
    return _digest(folder, files, _of_file) + _digest(folder, files, _of_tensors)


def has_fingerprint(folder: Path, stored: str, files: str = WEIGHT_FILES) -> bool:
    """The first digest rules most folders out quickly. A stored run may hold only that one."""
    first = _digest(folder, files, _of_file)
    return stored.startswith(first) and (stored == first or stored == fingerprint(folder, files))


def write_times(folder: Path) -> list[tuple[int, int]]:
    """These change with any edit to the weights, however small, but also with a copy."""
    return [(status.st_mtime_ns, status.st_ctime_ns) for status in map(os.stat, _paths(folder, WEIGHT_FILES))]


def _paths(folder: Path, files: str) -> list[Path]:
    return sorted(filter(os.path.isfile, folder.glob(files)))


def _digest(folder: Path, files: str, samples: Sampler) -> str:
    digest = hashlib.sha256()
    for path in _paths(folder, files):
        try:
            with path.open("rb", buffering=0) as file:
                for sample in samples(file):
                    digest.update(sample)
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    return digest.hexdigest()[:24]


def _of_file(file: BinaryIO) -> Iterator[bytes]:
    size = file.seek(0, os.SEEK_END)
    yield b"%d" % size
    for sample in range(_SAMPLES_OF_A_FILE):
        yield _read(file, size * sample // _SAMPLES_OF_A_FILE, _SAMPLE_BYTES)


def _of_tensors(file: BinaryIO) -> Iterator[bytes]:
    try:
        safe_open(file.name, framework="numpy")  # checks the header, but does not tell where tensors lie
    except SafetensorError:
        return  # a configuration, or damage that is reported when the weights are read
    header = _read(file, 8, int.from_bytes(_read(file, 0, 8), "little"))
    yield header
    places = [entry["data_offsets"] for name, entry in json.loads(header).items() if name != "__metadata__"]
    for start, stop in sorted(places):
        length = stop - start if stop - start <= _SMALL_TENSOR_BYTES else _SAMPLE_BYTES
        for at in range(start, stop, _BYTES_FOR_A_SAMPLE):
            yield _read(file, 8 + len(header) + at, length)


def _read(file: BinaryIO, at: int, length: int) -> bytes:
    return os.pread(file.fileno(), length, at)
