"""One decoding step of a Llama, Mistral, Qwen2 or Qwen3 model. Weights have their Hugging Face names."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from vdcores.graph.builder import Builder
from vdcores.graph.graph import Graph
from vdcores.graph.tensor import F32, Tensor
from vdcores.models.config import ModelConfig
from vdcores.models.rope import rope_table

EMBEDDING = "model.embed_tokens.weight"
HEAD = "lm_head.weight"
_LAYER = "model.layers.{layer}"


def seeded_indices(count: int, limit: int) -> list[int]:
    return np.random.default_rng(0).integers(limit, size=count).tolist()


def decoder(config: ModelConfig, lengths: Sequence[int], capacity: int | None = None) -> Graph:
    """The step that brings each sequence to its length, with caches of `capacity` positions."""
    capacity = capacity or max(lengths)
    config.check_capacity(capacity)
    batch, vocab, hidden, head = len(lengths), config.vocab_size, config.hidden_size, config.head_size
    g = Builder()
    tokens = g.index("tokens", seeded_indices(batch, vocab), limit=vocab)
    positions = g.index("positions", [length - 1 for length in lengths], limit=capacity)
    rope = g.table("rope", capacity, head, partial(rope_table, config.rope_parameters, head, capacity))

    def norm(name: str, module: str, x: Tensor, width: int = hidden) -> Tensor:
        return g.rms_norm(name, x, g.weight(f"{module}.weight", width, mean=1, std=0.1), config.rms_norm_eps)

    def project(name: str, block: str, x: Tensor, width: int) -> Tensor:
        module = f"{_LAYER}.{block}.{name}_proj"
        bias = g.weight(f"{module}.bias", width, std=0.1) if name in config.biased else None
        return g.linear(name, x, g.weight(f"{module}.weight", width, x.columns), bias)

    def layer(x: Tensor) -> Tensor:
        h = norm("attention_norm", f"{_LAYER}.input_layernorm", x)
        q = project("q", "self_attn", h, config.num_attention_heads * head)
        k = project("k", "self_attn", h, config.kv_heads * head)
        v = project("v", "self_attn", h, config.kv_heads * head)
        if config.has_qk_norm:
            q = norm("q_norm", f"{_LAYER}.self_attn.q_norm", q, head)
            k = norm("k_norm", f"{_LAYER}.self_attn.k_norm", k, head)
        angles = g.embedding("angles", rope, positions)
        q, k = g.rope("q_rope", q, angles), g.rope("k_rope", k, angles)
        h = g.attention(
            "attention", q, k, v, g.cache("kv", batch, config.kv_heads, capacity, head), positions
        )
        x = g.add("attention_add", x, project("o", "self_attn", h, hidden))
        h = norm("mlp_norm", f"{_LAYER}.post_attention_layernorm", x)
        gate, up = (project(name, "mlp", h, config.intermediate_size) for name in ("gate", "up"))
        return g.add("mlp_add", x, project("down", "mlp", g.silu_mul("silu", gate, up), hidden))

    embedding = g.weight(EMBEDDING, vocab, hidden)
    x = g.repeat(config.num_hidden_layers, layer, g.embedding("embed", embedding, tokens))
    unembedding = embedding if config.tie_word_embeddings else g.weight(HEAD, vocab, hidden)
    logits = g.linear("logits", norm("final_norm", "model.norm", x), unembedding, dtype=F32)
    return g.build(logits=logits, token=g.argmax("token", logits))
