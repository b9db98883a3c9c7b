"""A whole Llama decoder and its token loop. There is no schedule: the compiler writes it."""

import numpy as np

import vdcores

LAYERS, HIDDEN, MLP, HEADS, KV_HEADS, HEAD, VOCABULARY, CAPACITY = 4, 256, 768, 8, 2, 32, 1000, 64


def angles():
    turns = np.outer(np.arange(CAPACITY), 10_000.0 ** -(np.arange(0, HEAD, 2) / HEAD))
    return np.hstack([np.cos(turns), np.sin(turns)])


def llama():
    """Weights have their Hugging Face names, so a model's `state_dict()` fits."""
    g = vdcores.Builder()
    token, position = g.index("token", [0], limit=VOCABULARY), g.index("position", [0], limit=CAPACITY)
    rope = g.table("rope", CAPACITY, HEAD, angles)

    def norm(name, x, prefix="model.layers.{layer}."):
        return g.rms_norm(name, x, g.weight(f"{prefix}{name}.weight", HIDDEN, mean=1, std=0.1), eps=1e-6)

    def linear(name, x, width, prefix="model.layers.{layer}."):
        return g.linear(name, x, g.weight(f"{prefix}{name}.weight", width, x.columns))

    def layer(x):
        h, turn = norm("input_layernorm", x), g.embedding("angles", rope, position)
        q = g.rope("q_rope", linear("self_attn.q_proj", h, HEADS * HEAD), turn)
        k = g.rope("k_rope", linear("self_attn.k_proj", h, KV_HEADS * HEAD), turn)
        v = linear("self_attn.v_proj", h, KV_HEADS * HEAD)
        h = g.attention("attention", q, k, v, g.cache("kv", 1, KV_HEADS, CAPACITY, HEAD), position)
        x = g.add("attention_add", x, linear("self_attn.o_proj", h, HIDDEN))
        h = norm("post_attention_layernorm", x)
        h = g.silu_mul("silu", linear("mlp.gate_proj", h, MLP), linear("mlp.up_proj", h, MLP))
        return g.add("mlp_add", x, linear("mlp.down_proj", h, HIDDEN))

    x = g.embedding("embed", g.weight("model.embed_tokens.weight", VOCABULARY, HIDDEN), token)
    x = norm("model.norm", g.repeat(LAYERS, layer, x), prefix="")
    return g.build(logits=linear("lm_head", x, VOCABULARY, prefix=""))


def generate(step, prompt, count):
    tokens = list(prompt)
    for position in range(len(prompt) + count - 1):
        logits = step(token=[tokens[position]], position=[position])["logits"]
        if position + 1 == len(tokens):
            tokens.append(int(logits.argmax()))
    return tokens[len(prompt) :]


if __name__ == "__main__":
    step = vdcores.compile(llama())  # seeded weights; or compile(llama(), model.state_dict())
    print(generate(step, [1, 2, 3], 5))
    summary = step.run().summary
    print(f"{summary.latency_us:.1f} µs a token ({summary.timing})")
