import pytest

from vdcores.errors import InputError
from vdcores.generation import generate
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
