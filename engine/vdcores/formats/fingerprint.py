"""Telling one model folder's weights from another's, without a path and without reading them all."""

import hashlib
import os
from pathlib import Path

from vdcores.errors import InputError

_SAMPLES, _SAMPLE_BYTES = 64, 4096  # of each file


def fingerprint(folder: Path, files: str = "*.safetensors") -> str:
    """A digest of each weight file's size, and of samples spread evenly through it."""
    digest = hashlib.sha256()
    for path in sorted(filter(os.path.isfile, folder.glob(files))):
        try:
            with path.open("rb", buffering=0) as file:
                size = file.seek(0, os.SEEK_END)
                digest.update(b"%d" % size)
                for sample in range(_SAMPLES):
                    file.seek(size * sample // _SAMPLES)
                    digest.update(file.read(_SAMPLE_BYTES))
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    return digest.hexdigest()[:24]
