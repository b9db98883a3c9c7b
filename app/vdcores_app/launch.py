"""What `vdcores ui` was asked to open. It reaches the page through the environment."""

import json
import os
from dataclasses import asdict, dataclass, field

_VARIABLE = "VDCORES_LAUNCH"
RUN_SUFFIX = ".vdrun"


@dataclass(frozen=True)
class Launch:
    file: str | None = None
    overrides: dict[str, str] = field(default_factory=dict)
    device: int = 0

    def environment(self) -> dict[str, str]:
        return {_VARIABLE: json.dumps(asdict(self))}

    @staticmethod
    def current() -> "Launch":
        return Launch(**json.loads(os.environ.get(_VARIABLE, "{}")))


def is_saved_run(filename: str) -> bool:
    return filename.lower().endswith(RUN_SUFFIX)
