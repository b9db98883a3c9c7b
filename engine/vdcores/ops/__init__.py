"""Tensor ops. Each has a file here and, for its arithmetic, one in `cuda/ops/`."""

from vdcores.ops.add import Add
from vdcores.ops.affine import Affine
from vdcores.ops.argmax import Argmax
from vdcores.ops.attention import Attention
from vdcores.ops.base import Op
from vdcores.ops.binary import Binary
from vdcores.ops.busy import Busy
from vdcores.ops.clamp import Clamp
from vdcores.ops.copy import Copy
from vdcores.ops.embedding import Embedding
from vdcores.ops.layer_norm import LayerNorm
from vdcores.ops.linear import Linear
from vdcores.ops.rms_norm import RmsNorm
from vdcores.ops.rope import Rope
from vdcores.ops.silu_mul import SiluMul
from vdcores.ops.softmax import Softmax
from vdcores.ops.unary import Unary

__all__ = [
    "Add",
    "Affine",
    "Argmax",
    "Attention",
    "Binary",
    "Busy",
    "Clamp",
    "Copy",
    "Embedding",
    "LayerNorm",
    "Linear",
    "Op",
    "RmsNorm",
    "Rope",
    "SiluMul",
    "Softmax",
    "Unary",
]
