import json

import pytest

from vdcores.errors import InputError
from vdcores.formats.load import builtin_names, load, parse
from vdcores.formats.scenario import Scenario
from vdcores.graph.weights import SeededWeights


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "tiny").mkdir()
    (path / "config.json").write_text('{"model_type": "qwen3", "num_hidden_layers": 2}')
    return path


@pytest.mark.parametrize("name", builtin_names())
def test_a_built_in_is_named_after_its_file_and_described(name):
    scenario = load(name)
    assert scenario.name == name
    assert scenario.description


def test_a_folder_brings_its_checkpoint(folder):
    assert load(folder).name == "tiny"
    with pytest.raises(InputError, match=r"no model\.safetensors"):
        load(folder).weights()


def test_a_stored_document_of_a_folder_holds_no_path_and_never_gets_seeded_weights(folder):
    stored = json.dumps(load(folder).document())
    assert str(folder) not in stored
    for scenario in (parse(stored.encode(), "a.json"), Scenario.from_document(json.loads(stored))):
        with pytest.raises(InputError, match="not here; give its model folder"):
            scenario.weights()


def test_a_config_an_upload_and_an_exported_document_get_seeded_weights(folder):
    config, stored = folder / "config.json", json.dumps(load(folder).brief_document())
    for scenario in (load(config), parse(config.read_bytes(), str(config)), parse(stored.encode(), "a.json")):
        assert scenario.weights() == SeededWeights()
        assert scenario.graph().blocks[1].count == 2


def test_a_scenario_cannot_name_a_folder(folder):
    with pytest.raises(InputError, match="model: should be keys with values"):
        parse(json.dumps({"version": 1, "model": str(folder)}).encode(), "a.json")


def test_what_cannot_be_opened_is_explained(tmp_path):
    with pytest.raises(InputError, match="did you mean 'matvec-chain'"):
        load("matvec")
    with pytest.raises(InputError, match=r"no config\.json"):
        load(tmp_path)
    with pytest.raises(InputError, match="kind of file is not read"):
        parse(b"", "notes.txt")
    with pytest.raises(InputError, match="neither a scenario"):
        parse(b'{"things": []}', "a.json")
