"""Where the package's own data is, and what a path that a user typed stands for."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).parent


def data_folder(name: str) -> Path:
    """`cuda` or `scenarios`: inside the package when installed from a wheel, else in the checkout."""
    packaged = _PACKAGE / "data" / name
    return packaged if packaged.is_dir() else _PACKAGE.parents[1] / name


def user_path(typed: str | os.PathLike[str]) -> Path:
    """With `~` expanded. `Path.expanduser` would raise for a user who does not exist."""
    return Path(os.path.expanduser(typed))
