"""Models of transformers and adapters of peft, with random weights. Importing this skips without PyTorch."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")


def sized(family, hidden, mlp, layers, heads, kv_heads, vocab, **fields):
    return {
        "model_type": family,
        "hidden_size": hidden,
        "intermediate_size": mlp,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "vocab_size": vocab,
        **fields,
    }


def random_model(fields, device):
    """In fp32, with weights that bf16 holds exactly, and norms and biases that are not ones and zeros."""
    torch.manual_seed(0)
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(**fields))
    for parameter in model.requires_grad_(False).parameters():
        if parameter.ndim == 1:
            parameter += 0.1 * torch.randn_like(parameter)
        parameter.copy_(parameter.bfloat16())
    return model.eval()


def reference_logits(model, tokens):
    """In fp32, then in bf16, in which it leaves the model."""
    ids = torch.tensor(tokens, device=model.device)
    exact = model(ids, use_cache=False).logits.cpu().numpy()
    for parameter in model.parameters():  # `model.bfloat16()` would round the RoPE frequencies too
        parameter.data = parameter.data.bfloat16()
    return exact, model(ids, use_cache=False).logits.float().cpu().numpy()


def with_adapters(model, options, folder):
    """A PEFT model with an adapter for each name in `options`, saved under that name in `folder`."""
    peft = pytest.importorskip("peft")
    configs = {name: peft.LoraConfig(init_lora_weights=False, **given) for name, given in options.items()}
    first, *others = configs
    model = peft.get_peft_model(model, configs[first], first)
    for name in others:
        model.add_adapter(name, configs[name])
    for parameter in model.requires_grad_(False).parameters():
        parameter.copy_(parameter.bfloat16())
    model.save_pretrained(folder, save_embedding_layers=False)
    return model.eval()


def assert_as_close_as_bf16(ours, exact, rounded, share=1.0):
    """For that share of the rows. A router may settle a near-tie either way, which puts some rows far off."""
    ours, theirs = (np.linalg.norm(np.array(logits) - exact, axis=-1) for logits in (ours, rounded))
    assert np.quantile(ours, share) <= 1.5 * np.quantile(theirs, share)
    assert ours.max() < 0.7 * np.linalg.norm(exact, axis=-1).mean()
