import pytest
from tests.counting_model import counting_model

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
        ({"trace_token": 0}, "from 1 to 64, not 0"),
        ({"trace_token": 65}, "from 1 to 64, not 65"),
        ({"overrides": {"batch": 2}}, "batch: does not apply"),
    ],
)
def test_impossible_requests_are_refused(smollm, arguments, message):
    with pytest.raises(InputError, match=message):
        generate(smollm, **{"prompt": "Hello", "backend": "sim"} | arguments)


def test_a_model_that_counts_goes_on_counting_until_its_end_token(backend, tmp_path):
    result = generate(counting_model(tmp_path), "3 4 5", max_new_tokens=40, backend=backend)
    assert (result.backend, result.token_ids) == (backend, [6, 7, 8, 9, 10, 11, 12])
    assert result.text.split()[:6] == ["6", "7", "8", "9", "10", "11"]
    assert (result.seed, result.run) == (None, None)


def test_a_long_prompt_goes_through_many_tokens_a_step(backend, tmp_path):
    short, long = (
        generate(counting_model(tmp_path), "30 " * (length - 1) + "9", backend=backend) for length in (16, 40)
    )
    assert short.token_ids == long.token_ids == [10, 11, 12]
    assert long.prompt_us > 0
    if backend == "sim":
        assert long.prompt_us < short.prompt_us


def test_the_reported_seed_gives_the_same_text_again(backend, tmp_path):
    options = {"temperature": 3, "max_new_tokens": 12, "backend": backend}
    first, second = (generate(counting_model(tmp_path), "20", **options) for _ in range(2))
    assert first.seed != second.seed
    assert generate(tmp_path, "20", seed=first.seed, **options).token_ids == first.token_ids


def test_a_trace_is_of_the_chosen_step_and_changes_no_token(backend, tmp_path):
    options = {"top_k": 3, "seed": 1, "max_new_tokens": 8, "backend": backend}
    plain = generate(counting_model(tmp_path), "20 21 22", **options)
    early, late = (generate(tmp_path, "20 21 22", trace_token=token, **options) for token in (1, 8))
    assert early.token_ids == late.token_ids == plain.token_ids
    assert [result.run.settings["context"] for result in (early, late)] == [[3], [10]]
    assert early.run.operator_bytes["attention"] < late.run.operator_bytes["attention"]
    assert late.run.summary.timing == late.timing
