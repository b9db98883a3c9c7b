import pytest
import tokenizers
from tokenizers import decoders, models, pre_tokenizers

from vdcores.generation.text import TextStream
from vdcores.models.folder import ModelFolder
from vdcores.models.tokenizer import Tokenizer

TEXT = " naïve 日本語のテキストです 🙂🙂🙂 ok"


def byte_level():
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    made = tokenizers.Tokenizer(models.BPE({letter: n for n, letter in enumerate(alphabet)}, []))
    made.pre_tokenizer, made.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return made


def byte_fallback():
    """As Llama 2 and Mistral: a run of bytes is lost whole if cut, and so is a text's first space."""
    made = tokenizers.Tokenizer(models.BPE({f"<0x{n:02X}>": n for n in range(256)}, [], byte_fallback=True))
    made.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)])
    return made


@pytest.fixture(params=[byte_level, byte_fallback])
def tokenizer(request, tmp_path):
    made = request.param()
    made.add_special_tokens(["<s>"])
    made.save(str(tmp_path / "tokenizer.json"))
    return Tokenizer(ModelFolder(tmp_path))


def streamed(tokenizer, token_ids):
    pieces = []
    stream = TextStream(tokenizer, tokenizer.encode("So"), pieces.append)
    for token in token_ids:
        stream.add(token)
    assert stream.finish() == "".join(pieces)
    return pieces


def test_each_character_comes_whole_and_at_once(tokenizer):
    assert streamed(tokenizer, tokenizer.encode("<s>" * 100 + TEXT + "<s>")) == list(TEXT)


def test_a_text_may_end_inside_a_character(tokenizer):
    assert streamed(tokenizer, tokenizer.encode("aé")[:-1]) == ["a", "\ufffd"]


@pytest.mark.parametrize("part", [slice(None), slice(-4, -3)], ids=["text", "stray bytes"])
def test_the_tokens_decoded_at_once_stay_few(tokenizer, part, monkeypatch):
    lengths, decode = [], tokenizer.decode
    monkeypatch.setattr(tokenizer, "decode", lambda ids: lengths.append(len(ids)) or decode(ids))
    streamed(tokenizer, (tokenizer.encode(TEXT)[part] * 1000)[:1000])
    assert max(lengths) < 100
