import json

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from vdcores.errors import InputError
from vdcores.generation import generate
from vdcores.graph.tensor import BF16, Role
from vdcores.models.config import ModelConfig
from vdcores.models.decoder import decoder
from vdcores.models.folder import ModelFolder

NEAR_TIE = 0.25  # logits near 20 are 0.125 apart in bf16


@pytest.fixture(scope="module")
def smollm():
    try:
        folder = ModelFolder.locate("HuggingFaceTB/SmolLM2-135M-Instruct")
        for name in (
            "model.safetensors",
            "tokenizer.json",
            "tokenizer_config.json",
            "generation_config.json",
        ):
            folder.file(name)
    except InputError as error:
        pytest.skip(f"the model cannot be fetched: {error}")
    return folder.path


@pytest.mark.parametrize(
    ("prompt", "chat"), [("The capital of France is", False), ("What is the capital of France?", True)]
)
def test_tokens_are_the_greedy_ones_of_transformers(smollm, prompt, chat):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    pieces = []
    result = generate(smollm, prompt, max_new_tokens=16, backend="sim", chat=chat, on_text=pieces.append)

    tokenizer = transformers.AutoTokenizer.from_pretrained(smollm)
    model = transformers.AutoModelForCausalLM.from_pretrained(smollm, dtype=torch.float32)
    message = [{"role": "user", "content": prompt}]
    encoded = (
        tokenizer.apply_chat_template(message, add_generation_prompt=True) if chat else tokenizer(prompt)
    )
    with torch.no_grad():
        logits = model(torch.tensor([encoded["input_ids"] + result.token_ids[:-1]])).logits[0]
    for token, row in zip(result.token_ids, logits[len(encoded["input_ids"]) - 1 :], strict=True):
        assert row[token] >= row.max() - NEAR_TIE
    assert tokenizer.eos_token_id not in result.token_ids[:-1]
    assert result.token_ids[-1] == tokenizer.eos_token_id or (len(result.token_ids) == 16 and not chat)
    assert "".join(pieces) == result.text == tokenizer.decode(result.token_ids, skip_special_tokens=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prompt": ""}, "prompt is empty"),
        ({"max_new_tokens": 0}, "at least 1"),
        ({"max_new_tokens": 8192}, "8192 positions"),
        ({"overrides": {"batch": 2}}, "batch: does not apply"),
    ],
)
def test_impossible_requests_are_refused(smollm, arguments, message):
    with pytest.raises(InputError, match=message):
        generate(smollm, **{"prompt": "Hello", "backend": "sim"} | arguments)


def test_a_model_that_counts_goes_on_counting_until_its_end_token(backend, tmp_path):
    """Its layers add nothing, and its head gives each word's successor the highest score."""
    sizes = {"hidden_size": 40, "intermediate_size": 50, "num_hidden_layers": 2, "num_attention_heads": 2}
    fields = {"model_type": "llama", "vocab_size": 40, "eos_token_id": 12, **sizes}
    sources = [t for t in decoder(ModelConfig.from_fields(fields), [1]).sources if t.role is Role.WEIGHT]
    weights = {t.copy_name(n): np.full(t.shape, t.mean) for t in sources for n in range(t.copies)}
    weights |= {"model.embed_tokens.weight": np.eye(40), "lm_head.weight": np.eye(40, k=-1)}
    save_file({name: values.astype(BF16) for name, values in weights.items()}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(fields))
    tokenizer = Tokenizer(models.WordLevel({str(n): n for n in range(40)}, "0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))

    result = generate(tmp_path, "3 4 5", max_new_tokens=20, backend=backend)
    assert (result.backend, result.token_ids[:6]) == (backend, [6, 7, 8, 9, 10, 11])
    assert len(result.token_ids) <= 7 and result.text.split()[:6] == ["6", "7", "8", "9", "10", "11"]
