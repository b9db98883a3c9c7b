"""Uneven batches on one program, with seeded weights."""

from unittest.mock import patch

import numpy as np
import pytest

from vdcores.errors import InputError
from vdcores.formats.load import load
from vdcores.formats.scenario import Scenario
from vdcores.generation import Sequences
from vdcores.models.adapters import Adapters

MODEL = {
    **{"model_type": "qwen3", "hidden_size": 72, "intermediate_size": 101, "vocab_size": 203},
    **{"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 20},
}


def sequences(backend, batch, ranks=(), settings=None, **options):
    settings = {"batch": batch, "context": 20, "sms": 4 if backend == "sim" else None, **(settings or {})}
    scenario = Scenario.from_document({"version": 1, "model": MODEL, "settings": settings})
    adapters = Adapters.seeded(scenario.config(), ranks)
    return Sequences(scenario, adapters, backend=backend, **{"capacity": 64, "page": 16} | options)


def prompt(length):
    return np.random.default_rng(length).integers(MODEL["vocab_size"], size=length).tolist()


def stepped(batch, heard, steps):
    for _ in range(steps):
        tokens = batch.step()
        for number, logits in batch.logits().items():
            assert tokens[number] == logits.argmax()
            heard.setdefault(number, []).append(logits)


def test_sequences_that_come_and_go_get_what_they_would_alone(backend):
    requests, heard = [(prompt(31), "1"), (prompt(1), None), (prompt(15), "2"), (prompt(35), None)], {}
    with sequences(backend, 3, [8, 20], pool=6) as batch:
        batch.add(*requests[0])
        stepped(batch, heard, 1)
        batch.add(*requests[1])
        batch.add(*requests[2])
        stepped(batch, heard, 3)
        assert batch.free_pages == 0
        batch.finish(0)
        batch.add(*requests[3])
        stepped(batch, heard, 2)
        assert [(state.row, state.length) for state in batch.states.values()] == [(1, 6), (2, 20), (0, 37)]
    with sequences(backend, 3, [8, 20]) as batch:
        for number, request in enumerate(requests):
            alone = {}
            batch.add(*request)
            stepped(batch, alone, len(heard[number]))
            batch.finish(number)
            np.testing.assert_allclose(heard[number], alone[number], atol=1e-4)
        assert batch.free_pages == 12


def test_no_adapter_gives_the_base_model_and_an_adapter_does_not(backend):
    with sequences(backend, 2, [8]) as adapted, sequences(backend, 2) as base:
        for batch, adapter in (adapted, "1"), (base, None):
            batch.add(prompt(20))
            batch.add(prompt(20), adapter)
            batch.step()
        assert np.array_equal(adapted.logits()[0], base.logits()[0])
        assert np.abs(adapted.logits()[1] - base.logits()[1]).max() > 0.3


@pytest.mark.parametrize(
    ("refused", "message"),
    [
        (lambda batch: batch.add(prompt(65)), "a length of 65 is outside"),
        (lambda batch: batch.add_seeded(0), "a length of 0"),
        (lambda batch: batch.add(prompt(33)), "pool is full: 2 of its 4 pages are free, and this takes 3"),
        (lambda batch: batch.add([1], "french"), "no adapter 'french'"),
        (lambda batch: batch.add([1, 203]), "from 0 to 202"),
        (lambda batch: batch.add([]), "at least one token"),
        (lambda batch: batch.choose(0, -1), "from 0 to 202"),
        (lambda batch: batch.finish(7), "no sequence 7"),
    ],
)
def test_a_refusal_changes_nothing(refused, message):
    with sequences("sim", 2, [8], pool=4, timing_only=True) as batch:
        batch.add(prompt(20), "1")
        before = batch.states, batch.free_pages
        with pytest.raises(InputError, match=message):
            refused(batch)
        assert (batch.states, batch.free_pages) == before


@pytest.mark.parametrize(
    ("options", "message"), [({"capacity": 32}, "sequence 1 has filled"), ({"pool": 3}, "pool is full")]
)
def test_a_sequence_that_cannot_grow_stops_the_step_and_harms_no_other(backend, options, message):
    heard, alone = {}, {}
    with sequences(backend, 2, **options) as batch:
        batch.add(prompt(5))
        batch.add_seeded(32)
        with pytest.raises(InputError, match="all 2 sequences are in use"):
            batch.add([1])
        stepped(batch, heard, 1)
        before = batch.states
        with patch.object(batch.machine, "step", pytest.fail), pytest.raises(InputError, match=message):
            batch.step()
        assert batch.states == before
        batch.finish(1)
        stepped(batch, heard, 2)
        batch.finish(0)
        number = batch.add(prompt(5))
        stepped(batch, alone, 3)
    np.testing.assert_allclose(heard[0], alone[number], atol=1e-4)


def test_a_run_is_of_the_next_step_and_does_not_take_it(backend):
    with sequences(backend, 3, [8]) as batch:
        for length in 40, 3:
            batch.add(prompt(length), "1")
        run, states = batch.run(), batch.states
        batch.step()
        traced = batch.logits()[0]
        batch.finish(0)
        assert batch.run().operator_bytes["attention"] < run.operator_bytes["attention"]
        number = batch.add(prompt(40), "1")
        batch.step()
        np.testing.assert_allclose(batch.logits()[number], traced, atol=1e-4)
    assert run.settings["context"] == [40, 3, 1]
    assert [state.length for state in states.values()] == [40, 3]
    assert run.operator_bytes["q_lora_a"] > 0


def test_timing_alone_reads_no_weights():
    scenario = load("llama-3.2-1b").with_settings({"context": [4096, 64], "weights": "bf16"})
    with Sequences(scenario, backend="sim", timing_only=True) as batch:
        batch.add_seeded(4096)
        batch.step()
        assert batch.run().settings["context"] == [4097, 1]
        assert "memory" not in vars(batch.machine)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"capacity": 0}, "capacity is 0"),
        ({"page": 20}, "multiple of 16"),
        ({"pool": 0}, "at least one page"),
    ],
)
def test_impossible_caches_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        sequences("sim", 1, **options)


def test_a_scenario_without_a_model_is_refused():
    with pytest.raises(InputError, match="not a language model"):
        Sequences(load("mlp"), backend="sim")
