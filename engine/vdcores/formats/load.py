"""Opening whatever a user names or uploads as a scenario."""

import os
from pathlib import Path, PurePath

from vdcores.errors import InputError
from vdcores.formats.scenario import Scenario
from vdcores.formats.source import Source, read_bytes
from vdcores.gpus import PROFILES
from vdcores.models.folder import CONFIG_FILE, ModelFolder
from vdcores.paths import data_folder
from vdcores.validation import suggestion

SUFFIXES = (".yaml", ".yml", ".json")


def builtin_names() -> list[str]:
    return sorted(path.stem for path in data_folder("scenarios").glob("*.yaml"))


def load(file: str | Path) -> Scenario:
    """A model folder, a built-in's name, a scenario file or a config.json."""
    path = Path(os.path.expanduser(file))
    if os.path.isfile(path / CONFIG_FILE):
        return Scenario.from_config(Source.read(path / CONFIG_FILE), _folder_name(path), ModelFolder(path))
    if (name := str(file).lower()) in builtin_names():
        path = data_folder("scenarios") / f"{name}.yaml"
    elif os.path.isdir(path):
        raise InputError(f"{file}: this folder has no {CONFIG_FILE}; give a model's folder, or a file")
    elif not os.path.exists(path):
        raise InputError(
            f"'{file}' is not a file or a built-in scenario; {suggestion(file, builtin_names())}"
        )
    name = _folder_name(path.parent) if path.name == CONFIG_FILE else _file_name(path.name)
    return _scenario(read_bytes(path), str(path), name)


def parse(data: bytes, filename: str) -> Scenario:
    """An upload. `filename` gives only its format and its name: nothing is opened or downloaded."""
    scenario = _scenario(data, filename, _file_name(filename))
    if scenario.settings.gpu not in PROFILES:
        raise InputError(f"{filename}: settings.gpu: an upload opens no file; choose from {', '.join(PROFILES)}")
    return scenario


def _scenario(content: bytes, filename: str, name: str) -> Scenario:
    if not filename.lower().endswith(SUFFIXES):
        raise InputError(
            f"{filename}: this kind of file is not read; "
            f"give a scenario or a model's {CONFIG_FILE} ({', '.join(SUFFIXES)})"
        )
    source = Source.parse(content, filename)
    if source.data.keys() & {"model_type", "architectures", "hidden_size"}:
        return Scenario.from_config(source, name)
    if not source.data.keys() & {"version", "model", "graph", "micro_ops"}:
        raise InputError(
            f"{filename}: neither a scenario, which starts with `version: 1`, "
            f"nor a {CONFIG_FILE}, which has a model_type"
        )
    return Scenario.from_source(source, name)


def _file_name(filename: str) -> str:
    return PurePath(filename).stem.removesuffix(".config")[:200] or "scenario"


def _folder_name(folder: Path) -> str:
    """The Hugging Face cache keeps a model in models--OWNER--NAME/snapshots/REVISION."""
    folder = folder.resolve()
    cached = folder.parent.name == "snapshots"
    return (folder.parents[1].name.rpartition("--")[2] if cached else folder.name)[:200] or "model"
