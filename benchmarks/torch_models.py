"""The PyTorch modules that `torch_compile` times, from Hugging Face's own layers."""

from typing import Any

import torch
from torch import nn
from transformers import LlamaConfig
from transformers.models.llama import modeling_llama as llama

MLP_LAYERS, CONTEXT = 4, 128


class GatedMlp(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.norm, self.mlp = llama.LlamaRMSNorm(config.hidden_size), llama.LlamaMLP(config)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.mlp(self.norm(x))


class CachedLayer(nn.Module):
    """A decoder layer with a static cache of its own, whose context does not grow from call to call."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.layer, position = llama.LlamaDecoderLayer(config, 0), torch.tensor([CONTEXT - 1])
        cos, sin = llama.LlamaRotaryEmbedding(config)(torch.zeros(1), position[None])
        keys, values = (torch.randn(1, config.num_key_value_heads, CONTEXT, config.head_dim) for _ in "kv")
        buffers = {"position": position, "cos": cos, "sin": sin, "keys": keys, "values": values}
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor)

    def update(self, key: torch.Tensor, value: torch.Tensor, *_: Any, **__: Any) -> tuple[torch.Tensor, ...]:
        return self.keys.index_copy_(2, self.position, key), self.values.index_copy_(2, self.position, value)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.layer(x, position_embeddings=(self.cos, self.sin), past_key_values=self)


def build(model: str, hidden: int, intermediate: int, device: str) -> nn.Module:
    config = LlamaConfig(
        hidden_size=hidden, intermediate_size=intermediate, num_attention_heads=32, num_key_value_heads=8
    )
    config._attn_implementation = "sdpa"
    with torch.device(device):
        stack = (GatedMlp(config) for _ in range(MLP_LAYERS))
        module = CachedLayer(config) if model == "decoder layer" else nn.Sequential(*stack)
    for weight in (parameter for parameter in module.parameters() if parameter.dim() == 2):
        nn.init.normal_(weight, std=config.initializer_range)
    return module.bfloat16().eval()
