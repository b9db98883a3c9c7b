"""What a Gantt chart shows. The browser reports it, and the URL keeps it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

Whole = Annotated[int, Field(ge=0, lt=2**48)]

_PAIRS = ("window", "range", "picked")


def _rising(pair: tuple[int, int]) -> tuple[int, int]:
    if pair[0] >= pair[1]:
        raise ValueError("it must end after it starts")
    return pair


Nanoseconds = Annotated[tuple[Whole, Whole], AfterValidator(_rising)]


class ChartState(BaseModel):
    """Links are kept for long, so a field keeps its name and its meaning."""

    model_config = ConfigDict(frozen=True)

    window: Nanoseconds | None = None  # None for the whole run
    sms: Literal["1", "3", "8", "all"] = "3"
    first_sm: Whole = 0
    group: Literal["sm", "kind", "compute"] = "sm"
    colour: Literal["operator", "kind", "cause"] = "operator"
    overlap: bool = False
    path: bool = False
    search: str = Field("", max_length=200)
    range: Nanoseconds | None = None
    picked: tuple[Whole, Whole] | None = None  # which run, and the micro-op's row in its `Lanes`

    def updated(self, values: Mapping[str, object]) -> Self:
        """A value that makes no sense is left out, so a mangled link still opens its run."""
        state = self
        for name in values.keys() & type(self).model_fields.keys():
            value = values[name]
            parsed = value.split("-") if name in _PAIRS and isinstance(value, str) else value
            with suppress(ValidationError):
                state = self.model_validate(dict(state) | {name: parsed})
        return state

    def as_query(self, usual: "ChartState") -> dict[str, str]:
        """What differs from `usual`, as `updated` reads it."""
        changed = {name: value for name, value in self if value != getattr(usual, name)}
        return {name: _as_text(value) for name, value in changed.items()}

    def sms_shown(self, sms: int) -> list[int]:
        count = sms if self.sms == "all" else min(int(self.sms), sms)
        first = min(self.first_sm, sms - count)
        return [*range(first, first + count)]


def _as_text(value: object) -> str:
    if isinstance(value, tuple):
        return "-".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
