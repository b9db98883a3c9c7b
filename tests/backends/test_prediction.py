"""The simulator against latencies measured on an H100 by `python -m benchmarks.simulator`."""

import json
from pathlib import Path

import numpy as np
from benchmarks.simulator import misses

# The aim is 15% at worst. These are just past it, as docs/performance.md says.
KNOWN_MISSES = {
    ("llama-3.1-8b", "compression=edges"),
    ("matmul", "in_flight=64KB"),
    ("qwen3-0.6b", "in_flight=64KB"),
}


def test_simulated_latencies_are_close_to_measured_ones():
    measured = json.loads(Path(__file__).with_name("h100_latencies.json").read_text())
    missed = {pair: abs(miss) for pair, miss in misses(measured).items()}
    assert len(missed) >= 30
    assert np.median(list(missed.values())) <= 0.05
    assert {pair for pair, miss in missed.items() if miss > 0.15} == KNOWN_MISSES
    assert max(missed.values()) < 0.165
