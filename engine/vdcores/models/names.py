"""What Hugging Face calls a decoder's weights."""

EMBEDDING = "model.embed_tokens.weight"
HEAD = "lm_head.weight"
LAYER = "model.layers.{layer}"
ROUTER = f"{LAYER}.mlp.gate.weight"


def module(projection: str) -> str:
    block = "mlp" if projection in ("gate", "up", "down") else "self_attn"
    return f"{LAYER}.{block}.{projection}_proj"


def experts(projection: str) -> str:
    return f"{LAYER}.mlp.experts.{{number}}.{projection}_proj.weight"


def low_rank(projection: str, half: str) -> str:
    """`half` is A or B."""
    return f"{module(projection)}.lora_{half}.weight"
