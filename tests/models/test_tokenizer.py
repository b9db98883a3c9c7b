import json

import pytest
import tokenizers

from vdcores.errors import InputError
from vdcores.models.folder import ModelFolder
from vdcores.models.tokenizer import Tokenizer

TEMPLATE = "{{ bos_token }}{{ messages[0].content }}{% if add_generation_prompt %} reply{% endif %}"


def tokenizer(folder, **config):
    """Like SentencePiece, it keeps a word's leading space in its token and starts a text with <s>."""
    vocabulary = {"<s>": 0, "▁hello": 1, "▁world": 2, "▁reply": 3}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary))
    words.pre_tokenizer, words.decoder = (
        tokenizers.pre_tokenizers.Metaspace(),
        tokenizers.decoders.Metaspace(),
    )
    words.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    words.add_special_tokens(["<s>"])
    words.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": {"content": "<s>"}, **config}))
    return Tokenizer(ModelFolder(folder))


@pytest.mark.parametrize("template", [TEMPLATE, [{"name": "default", "template": TEMPLATE}]])
def test_the_start_token_comes_once(tmp_path, template):
    words = tokenizer(tmp_path, chat_template=template)
    assert words.encode("hello") == [0, 1]
    assert words.encode("hello", chat=True) == [0, 1, 3]


def test_a_template_file_comes_before_the_configuration(tmp_path):
    (tmp_path / "chat_template.jinja").write_text("world")
    assert tokenizer(tmp_path, chat_template=TEMPLATE).encode("hello", chat=True) == [2]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (None, "no chat template"),
        ("{{ raise_exception('no') }}", r"\(no\)"),
        ("{{ messages.pop() }}", "unsafe"),
    ],
)
def test_an_unusable_template_is_refused(tmp_path, template, message):
    with pytest.raises(InputError, match=message):
        tokenizer(tmp_path, chat_template=template).encode("hello", chat=True)


def test_a_continuation_keeps_its_leading_space(tmp_path):
    assert tokenizer(tmp_path).continuation([0, 1], [2]) == " world"


def test_the_generation_configuration_has_the_last_word_on_end_tokens(tmp_path):
    (tmp_path / "config.json").write_text('{"eos_token_id": 1}')
    assert tokenizer(tmp_path).end_tokens() == {1}
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [2, 3]}')
    assert tokenizer(tmp_path).end_tokens() == {2, 3}
