"""A scenario: a workload, with the settings to run it under."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import Field, JsonValue, model_validator
from pydantic.json_schema import SkipJsonSchema

from vdcores.errors import InputError
from vdcores.formats.fingerprint import fingerprint
from vdcores.formats.graph_reader import GraphReader
from vdcores.formats.graph_schema import GraphSpec, Name
from vdcores.formats.micro_op_reader import read_micro_ops, unused_settings
from vdcores.formats.micro_op_schema import MicroOpsSpec
from vdcores.formats.source import Source
from vdcores.graph.graph import Graph
from vdcores.graph.micro_ops import MicroOpGraph
from vdcores.graph.weights import SeededWeights, Weights
from vdcores.models.config import ModelConfig
from vdcores.models.decoder import decoder
from vdcores.models.folder import ModelFolder
from vdcores.settings import Settings
from vdcores.validation import PlacedError, Record, Whole, validated, within

VERSION = 1
FORMS = ("model", "graph", "micro_ops")  # the ways to write a workload


class ScenarioFile(Record):
    """Version 1 may gain keys and forms, but a file that was valid stays valid and means the same."""

    version: Whole = Field(ge=1, le=VERSION)
    name: Name
    description: str = ""
    settings: Settings = Settings()
    model: dict[str, JsonValue] | None = None
    graph: GraphSpec | None = None
    micro_ops: MicroOpsSpec | None = None
    checkpoint: SkipJsonSchema[str | None] = None  # written by runs: the fingerprint of a folder's weights

    @model_validator(mode="before")
    @classmethod
    def _readable_version(cls, data: object) -> object:
        """Comes first, as a later version's keys would be reported as misspelt."""
        if not isinstance(data, Mapping):
            return data
        if isinstance(version := data.get("version"), int) and version > VERSION:
            raise PlacedError(("version",), f"{version} is newer than this release reads; upgrade vdcores")
        return {key: value for key, value in data.items() if value is not None}

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if sum(getattr(self, form) is not None for form in FORMS) != 1:
            raise ValueError(f"a scenario needs exactly one of these keys: {', '.join(FORMS)}")
        return self


@dataclass(frozen=True)
class Scenario:
    name: str
    description: str
    settings: Settings
    _file: ScenarioFile
    _source: Source  # to blame for errors
    _folder: ModelFolder | None = None  # never comes from a document
    ignored: tuple[str, ...] = ()  # the attributes of an imported graph that play no part in it

    @classmethod
    def from_source(cls, source: Source, default_name: str, ignored: tuple[str, ...] = ()) -> Self:
        with source.blamed():
            file = validated(ScenarioFile, source.data | {"name": source.data.get("name") or default_name})
            scenario = cls(file.name, file.description, file.settings, file, source, ignored=ignored)
            if file.model is not None:
                with within("model"):
                    ModelConfig.from_fields(file.model)
        scenario._check_settings(source)
        return scenario

    @classmethod
    def from_config(cls, source: Source, name: str, folder: ModelFolder | None = None) -> Self:
        """From a config.json, with the weights of `folder` or else seeded ones."""
        with source.blamed():
            config = ModelConfig.from_fields(source.data)
            description = (
                f"One decoding step of a {config.num_hidden_layers}-layer {config.model_type} model."
            )
            fields = {"version": VERSION, "name": name, "model": source.data}
            file = validated(ScenarioFile, fields | {"checkpoint": folder and fingerprint(folder.path)})
        return cls(name, description, file.settings, file, source, folder)

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        """The inverse of `document`, for the scenario stored in a run."""
        return cls.from_source(Source("the stored scenario", dict(document)), "scenario")

    def graph(self) -> Graph | MicroOpGraph:
        return self._built[0]

    def weights(self) -> Weights:
        if self.lacks_weights:
            raise InputError(
                f"{self.name} was run with the weights of a model folder, and they are not here; "
                "give that folder as FILE or under --models, or run its config.json with seeded weights"
            )
        if self._folder and isinstance(graph := self.graph(), Graph):
            return self._folder.checkpoint(graph)
        return SeededWeights()

    @property
    def lacks_weights(self) -> bool:
        """Whether it is a stored scenario of a model folder, and has not been given that folder again."""
        return self._file.checkpoint is not None and self._folder is None

    def with_weights_from(self, folders: Iterable[Path]) -> Self:
        """Takes the weights that it lacks from the first of `folders` that holds the same ones."""
        for folder in folders if self.lacks_weights else ():
            with suppress(InputError):
                if fingerprint(folder) == self._file.checkpoint:
                    return replace(self, _folder=ModelFolder(folder))
        return self

    def with_seeded_weights(self) -> Self:
        return replace(self, _file=self._file.model_copy(update={"checkpoint": None}), _folder=None)

    @property
    def inapplicable(self) -> set[str]:
        """The settings that cannot change this workload."""
        return set(self.why_inapplicable)

    @property
    def why_inapplicable(self) -> dict[str, str]:
        return {} if self._file.model is not None else self._built[1]

    def document(self) -> dict[str, Any]:
        """As JSON data, with the settings in force. A folder's weights leave a fingerprint, never a path."""
        return {
            "version": VERSION,
            "name": self.name,
            "description": self.description,
            "settings": self.settings.model_dump(mode="json", exclude=self.inapplicable),
            **self._file.model_dump(mode="json", include=set(FORMS), exclude_unset=True),
            **self._file.model_dump(include={"checkpoint"}, exclude_none=True),
        }

    def brief_document(self) -> dict[str, Any]:
        """`document` as a person would write it: with seeded weights, and no setting at its default."""
        document, usual = self.with_seeded_weights().document(), Settings().model_dump(mode="json")
        document["settings"] = {key: v for key, v in document["settings"].items() if v != usual[key]}
        return {key: value for key, value in document.items() if value}

    def with_settings(self, overrides: Mapping[str, object]) -> Self:
        if not overrides:
            return self
        scenario = replace(self, settings=self.settings.updated(overrides))
        if self._file.micro_ops is not None:  # no setting changes such a graph
            vars(scenario)["_built"] = self._built
        scenario._check_settings(Source(self._source.name, {}))
        return scenario

    def __getstate__(self) -> dict[str, Any]:
        """A graph may hold functions, so another process builds its own."""
        return {key: value for key, value in vars(self).items() if key != "_built"}

    @cached_property
    def _built(self) -> tuple[Graph | MicroOpGraph, dict[str, str]]:
        """The graph, and why each setting that cannot apply to it cannot."""
        with self._source.blamed():
            if self._file.micro_ops is not None:
                with within("micro_ops"):
                    graph = read_micro_ops(self._file.micro_ops)
                return graph, unused_settings(graph)
            if self._file.graph is None:
                return decoder(ModelConfig.from_fields(self._file.model or {}), self.settings.lengths), {}
            with within("graph"):
                reader = GraphReader(self._file.graph, self.settings)
            fixed = {"batch", "context"} - reader.follows
            return reader.graph, {key: f"no size in this graph is written as '{key}'" for key in fixed}

    def _check_settings(self, source: Source) -> None:
        for key, why in sorted(self.why_inapplicable.items(), reverse=True):
            if getattr(self.settings, key) != Settings.model_fields[key].default:
                with source.blamed():
                    raise PlacedError(("settings", key), f"cannot apply, as {why}; leave it out")
