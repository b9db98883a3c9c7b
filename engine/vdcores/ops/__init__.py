"""Tensor ops. Each has a file here and, for its arithmetic, one in `cuda/ops/`."""

from vdcores.ops.add import Add
from vdcores.ops.add_low_rank import AddLowRank
from vdcores.ops.affine import Affine
from vdcores.ops.argmax import Argmax
from vdcores.ops.attention import Attention
from vdcores.ops.base import Op
from vdcores.ops.binary import Binary
from vdcores.ops.busy import Busy
from vdcores.ops.chosen_linear import ChosenLinear
from vdcores.ops.clamp import Clamp
from vdcores.ops.copy import Copy
from vdcores.ops.embedding import Embedding
from vdcores.ops.layer_norm import LayerNorm
from vdcores.ops.linear import Linear
from vdcores.ops.matmul import Matmul
from vdcores.ops.rms_norm import RmsNorm
from vdcores.ops.rope import Rope
from vdcores.ops.routing import MixExperts, TopK
from vdcores.ops.silu_mul import SiluMul
from vdcores.ops.softmax import Softmax
from vdcores.ops.unary import Unary

__all__ = [
    "Add",
    "AddLowRank",
    "Affine",
    "Argmax",
    "Attention",
    "Binary",
    "Busy",
    "ChosenLinear",
    "Clamp",
    "Copy",
    "Embedding",
    "LayerNorm",
    "Linear",
    "Matmul",
    "MixExperts",
    "Op",
    "RmsNorm",
    "Rope",
    "SiluMul",
    "Softmax",
    "TopK",
    "Unary",
]
