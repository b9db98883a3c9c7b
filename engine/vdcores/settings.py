"""Every setting, declared once for scenario files, `--set`, the Python API and the pages."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_BATCH = 16
MAX_CONTEXT = 131_072


class Settings(BaseModel):
    """How a graph is compiled and timed. `None` stands for `auto`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    mode: Literal["decoupled", "coupled"] = Field(
        "decoupled", description="Coupled: no load starts before its operator's inputs are there."
    )
    granularity: Annotated[int, Field(ge=2048, le=65536, multiple_of=512)] | None = Field(
        None, description="Bytes in one streamed tile."
    )
    fusion: bool = Field(True, description="Keep intermediate values on the SM that uses them.")
    placement: Literal["greedy", "round-robin"] = Field("greedy", description="How tasks are given to SMs.")
    in_flight: Annotated[int, Field(ge=2048)] | None = Field(
        None, description="Bytes of tiles that one SM may be loading at once."
    )
    buffer: Annotated[int, Field(ge=2048)] | None = Field(
        None, description="Bytes of shared memory for each SM's tile slots."
    )
    instruction_cache: bool = Field(True, description="Keep instruction streams in shared memory.")
    weights: Literal["auto", "bf16"] = Field("auto", description="How weights are stored. Both mean bf16.")
    repeats: Annotated[int, Field(ge=1, le=10_000)] | None = Field(
        None, description="Timed launches behind a measured latency."
    )
    l2: Literal["cold", "warm"] = Field("cold", description="Cold: empty the L2 cache before each launch.")
    batch: int = Field(1, ge=1, le=MAX_BATCH, description="Sequences decoded together.")
    context: tuple[Annotated[int, Field(ge=1, le=MAX_CONTEXT)], ...] = Field(
        (128,), description="Tokens attended to, the new one included: one length, or one for each sequence."
    )
    sms: Annotated[int, Field(ge=1)] | None = Field(None, description="SMs to use; all by default.")
    gpu: Literal["h100"] = Field("h100", description="The profile that the simulator uses.")
