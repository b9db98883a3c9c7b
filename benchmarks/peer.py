"""The PyTorch that a user who cares about speed would write: QKV and gate/up fused, each layer under
`torch.compile` with coordinate-descent tuning, and the whole step in one CUDA graph."""

from collections.abc import Callable
from types import ModuleType

import torch
import torch._inductor.config
import torch.nn.functional as F

from vdcores.graph.graph import Graph
from vdcores.graph.tensor import BF16, Role
from vdcores.graph.weights import Weights, source_bits
from vdcores.models.config import ModelConfig

Tensors = dict[str, torch.Tensor]


class Peer:
    """One step of batch 1, on the engine's weights, cache, token and position."""

    def __init__(self, config: ModelConfig, graph: Graph, weights: Weights, xp: ModuleType) -> None:
        self.config, sources = config, {tensor.name: tensor for tensor in graph.sources}

        def read(name: str, copy: int = 0) -> torch.Tensor:
            tensor = sources[name]
            bits = torch.from_dlpack(source_bits(tensor, weights, copy, slice(None), xp).view("int16"))
            kind = (
                torch.int32
                if tensor.role is Role.INDEX
                else torch.bfloat16
                if tensor.dtype == BF16
                else torch.float32
            )
            return bits.view(kind).clone()

        def layer(number: int) -> Tensors:
            def of(*modules: str) -> torch.Tensor:
                return torch.cat(
                    [read(f"model.layers.{{layer}}.{module}.weight", number) for module in modules]
                )

            keys, values = (part.contiguous() for part in read("kv", number).unbind(3))
            norms = ("q_norm", "k_norm") if config.has_qk_norm else ()
            return {name: of(f"self_attn.{name}") for name in norms} | {
                "first_norm": of("input_layernorm"),
                "qkv": of("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
                "keys": keys,
                "values": values,
                "o": of("self_attn.o_proj"),
                "second_norm": of("post_attention_layernorm"),
                "gate_up": of("mlp.gate_proj", "mlp.up_proj"),
                "down": of("mlp.down_proj"),
            }

        self.layers = [layer(number) for number in range(config.num_hidden_layers)]
        self.embedding, self.final_norm = read("model.embed_tokens.weight"), read("model.norm.weight")
        self.head = self.embedding if config.tie_word_embeddings else read("lm_head.weight")
        self.token, self.position = read("tokens").long(), read("positions").long()
        self.turns = torch.stack([half.repeat(1, 2) for half in read("rope").chunk(2, -1)]).bfloat16()
        self.places = torch.arange(self.turns.shape[1], device=self.token.device)
        self.run_layer, self.run_head = self._layer, self._head

    def step(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The logits and the next token."""
        x, turns = self.embedding[self.token], self.turns[:, self.position]
        visible = (self.places <= self.position).view(1, 1, 1, -1)
        for layer in self.layers:
            x = self.run_layer(x, layer, self.position, turns, visible)
        return self.run_head(x)

    def tuned(self) -> tuple[Callable[[], None], torch.Tensor]:
        """A function that replays the step, and the tensor that it leaves the logits in."""
        torch.compiler.reset()
        torch._inductor.config.coordinate_descent_tuning = True
        self.run_layer = torch.compile(self._layer, fullgraph=True, dynamic=False)
        self.run_head = torch.compile(self._head, fullgraph=True, dynamic=False)
        for _ in range(3):
            self.step()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            logits, _ = self.step()
        return graph.replay, logits

    def _norm(self, x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        return F.rms_norm(x, weight.shape, weight, self.config.rms_norm_eps)

    def _layer(
        self, x: torch.Tensor, w: Tensors, position: torch.Tensor, turns: torch.Tensor, visible: torch.Tensor
    ) -> torch.Tensor:
        heads, kv_heads, size = self.config.num_attention_heads, self.config.kv_heads, self.config.head_size

        def turned(t: torch.Tensor) -> torch.Tensor:
            low, high = t.chunk(2, -1)
            return t * turns[0] + torch.cat([-high, low], -1) * turns[1]

        projected = F.linear(self._norm(x, w["first_norm"]), w["qkv"]).view(1, -1, 1, size)
        q, k, v = projected.split([heads, kv_heads, kv_heads], 1)
        if self.config.has_qk_norm:
            q, k = self._norm(q, w["q_norm"]), self._norm(k, w["k_norm"])
        w["keys"][:, :, position], w["values"][:, :, position] = turned(k), v
        mixed = F.scaled_dot_product_attention(
            turned(q).view(1, kv_heads, -1, size), w["keys"], w["values"], visible
        )
        x = x + F.linear(mixed.reshape(1, -1), w["o"])
        gate, up = F.linear(self._norm(x, w["second_norm"]), w["gate_up"]).chunk(2, -1)
        return x + F.linear(F.silu(gate) * up, w["down"])

    def _head(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        logits = F.linear(self._norm(x, self.final_norm), self.head)
        return logits, logits.argmax(-1)
