"""Tensor ops. Each has a file here and, for its arithmetic, one in `cuda/ops/`."""

from vdcores.ops.add import Add
from vdcores.ops.argmax import Argmax
from vdcores.ops.attention import Attention
from vdcores.ops.base import Op
from vdcores.ops.busy import Busy
from vdcores.ops.copy import Copy
from vdcores.ops.embedding import Embedding
from vdcores.ops.linear import Linear
from vdcores.ops.rms_norm import RmsNorm
from vdcores.ops.rope import Rope
from vdcores.ops.silu_mul import SiluMul

__all__ = [
    "Add",
    "Argmax",
    "Attention",
    "Busy",
    "Copy",
    "Embedding",
    "Linear",
    "Op",
    "RmsNorm",
    "Rope",
    "SiluMul",
]
