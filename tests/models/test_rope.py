import numpy as np
import pytest

from vdcores.models.config import ModelConfig
from vdcores.models.rope import rope_table

LLAMA3 = {"factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}


@pytest.mark.parametrize(
    "rope",
    [
        {"rope_type": "default"},
        {"rope_type": "linear", "factor": 4.0},
        {"rope_type": "llama3", "original_max_position_embeddings": 8192, **LLAMA3},
    ],
    ids=lambda rope: rope["rope_type"],
)
def test_the_table_is_that_of_transformers(rope):
    torch = pytest.importorskip("torch")
    llama = pytest.importorskip("transformers.models.llama.modeling_llama")
    theirs = llama.LlamaConfig(max_position_embeddings=131072, rope_parameters={"rope_theta": 5e5, **rope})
    cos, sin = llama.LlamaRotaryEmbedding(theirs)(torch.zeros(1), torch.arange(2048)[None])
    table = rope_table(ModelConfig.from_fields(theirs.to_dict()).rope_parameters, 128, 2048)
    assert table.dtype == np.float32
    # One unit in the last place of a frequency moves the last position's angle by about 1e-4.
    np.testing.assert_allclose(table, np.hstack([cos[0, :, :64], sin[0, :, :64]]), atol=3e-4, rtol=0)
