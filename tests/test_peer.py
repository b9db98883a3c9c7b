"""The benchmarks' PyTorch peers compute what the engine does. Here they are traced, and run on the CPU."""

import numpy as np
import pytest

from vdcores.graph.reference import evaluate
from vdcores.graph.weights import SeededWeights
from vdcores.models.adapters import Adapters, SeededAdapter
from vdcores.models.config import ModelConfig
from vdcores.models.decoder import decoder

torch = pytest.importorskip("torch")
peer = pytest.importorskip("benchmarks.peer")
peer_attention = pytest.importorskip("benchmarks.peer_attention")

SIZES = {"hidden_size": 64, "intermediate_size": 104, "vocab_size": 203, "num_hidden_layers": 2}
HEADS = {"num_attention_heads": 8, "num_key_value_heads": 2, "head_dim": 32}


@peer_attention.flash.register_kernel("cpu")
def flash_by_hand(q, keys, values, query_starts, key_starts, group):
    results, logs = [], []
    for chunk in range(len(key_starts) - 1):
        queries, past = (slice(*starts[chunk : chunk + 2].tolist()) for starts in (query_starts, key_starts))
        scores = torch.einsum("qhd,khd->hqk", q[queries].float(), keys[past].float()) * q.shape[2] ** -0.5
        results.append(torch.einsum("hqk,khd->qhd", scores.softmax(-1), values[past].float()))
        logs.append(scores.logsumexp(-1))
    return torch.cat(results).to(q.dtype).contiguous(), torch.cat(logs, 1)


def difference(fields, lengths, attention="Padded", adapted=False, xp=np):
    config = ModelConfig.from_fields(SIZES | HEADS | fields)
    some = {"q and v": SeededAdapter(config, 20, 1, "qv"), "all": SeededAdapter(config, 8)}
    adapters = Adapters(some if adapted else {})
    graph, weights = decoder(config, lengths, None, adapters), adapters.over(SeededWeights())
    with torch.no_grad():
        model = peer.Peer(config, graph, weights, xp, getattr(peer_attention, attention))
        model.compile("aot_eager")
        logits = model.step()[0].float().cpu().numpy()
    expected = evaluate(graph, weights)["logits"]
    return (np.linalg.norm(logits - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()


@pytest.mark.parametrize("attention", ["Padded", "Flex", "Varlen"])
def test_uneven_contexts(attention):
    assert difference({"model_type": "qwen2"}, [1100, 1, 512, 9], attention) < 0.03


def test_adapters():
    assert difference({"model_type": "qwen3"}, [9, 9, 9], adapted=True) < 0.03


@pytest.mark.parametrize("family", ["mixtral", "qwen3_moe"])
def test_experts(family):
    assert difference({"model_type": family, "num_experts": 5, "num_experts_per_tok": 2}, [9, 30]) < 0.03


@pytest.mark.gpu
def test_the_flash_kernel_gives_what_its_caller_expects():
    if not torch.cuda.is_available():
        pytest.skip("it needs a CUDA build of PyTorch")
    assert (
        difference({"model_type": "llama"}, [1100, 1, 512, 9], "Varlen", xp=pytest.importorskip("cupy"))
        < 0.03
    )
