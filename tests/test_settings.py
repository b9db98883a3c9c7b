import json
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest
import yaml

from vdcores.errors import InputError
from vdcores.settings import Settings


@pytest.mark.parametrize(
    ("key", "written", "value"),
    [
        *(("granularity", size, 16384) for size in ("16KB", "16 kb", " 16KiB ", "16k", "16384", 16384)),
        ("granularity", "2.5KB", 2560),
        ("granularity", "Auto", None),
        ("buffer", None, None),
        ("sms", "ALL", None),
        ("sms", "7", 7),
        ("repeats", "null", None),
        ("mode", "Coupled", "coupled"),
        ("gpu", "H100", "h100"),
        ("weights", "AUTO", "auto"),
        ("fusion", "False", False),
        ("context", 64, (64,)),
        ("context", "4096, 64,64", (4096, 64, 64)),
        ("context", "[8, 9]", (8, 9)),
    ],
)
def test_values_are_read_as_people_write_them(key, written, value):
    assert getattr(Settings().updated({key: written}), key) == value


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"granulrity": "4KB"}, "granulrity: unknown key; did you mean 'granularity'"),
        ({"in-flight": "4KB"}, "did you mean 'in_flight'"),
        ({"balance": "even"}, "balance: .*dynamic"),
        ({"weights": "int8"}, "weights: should be 'auto', 'bf16' or 'packed'"),
        ({"mode": "fast"}, "mode: should be 'decoupled', 'coupled'"),
        ({"granularity": "big"}, "granularity: 'big' is not a size"),
        ({"granularity": "1KB"}, "granularity: .* 2048"),
        ({"sms": True}, "sms: should be a number"),
        ({"batch": 17}, "batch: .* 16"),
        ({"context": "4,096"}, "commas separate lengths"),
        ({"context": "64,x"}, "context: .*integer"),
        ({"context": []}, "context: has 0 lengths"),
        ({"context": [1, 2, 3], "batch": 2}, "context: has 3 lengths, but batch is 2"),
    ],
)
def test_bad_settings_are_refused_by_name(overrides, message):
    with pytest.raises(InputError, match=message):
        Settings().updated(overrides)


def test_each_sequence_has_a_length():
    uneven = Settings().updated({"context": "9,8,7"})
    assert Settings().updated({"batch": 2}).lengths == (128, 128)
    assert (uneven.batch, uneven.lengths) == (3, (9, 8, 7))
    assert uneven.updated({"context": "5,6"}).lengths == (5, 6)
    with pytest.raises(InputError, match="batch is 2"):
        uneven.updated({"batch": 2})


def test_tile_sizes_for_single_operators_add_up_and_auto_removes_one():
    settings = Settings().updated({"granularity.up": "4KB"}).updated({"granularity.down": "8 kb"})
    assert settings.operator_granularity == {"up": 4096, "down": 8192}
    assert settings.updated({"granularity.up": "auto"}).operator_granularity == {"down": 8192}


def test_a_dump_reads_back():
    settings = Settings().updated({"context": "9,8", "granularity": "8KB", "fusion": "no"})
    assert Settings().updated(json.loads(settings.model_dump_json())) == settings


def test_the_manual_lists_every_setting_with_its_default_and_choices():
    page = (Path(__file__).parents[1] / "docs" / "settings.md").read_text(encoding="utf-8")
    rows = {key: rest for key, *rest in re.findall(r"^\| `(\w+)` \| `(\S+)` \| (.*?) \|", page, re.MULTILINE)}
    assert list(rows) == list(Settings.model_fields)
    assert (
        Settings().updated({key: yaml.safe_load(default) for key, (default, _) in rows.items()}) == Settings()
    )
    for key, field in Settings.model_fields.items():
        if get_origin(field.annotation) is Literal:
            assert tuple(re.findall(r"`(.+?)`", rows[key][1])) == get_args(field.annotation)
