"""The simulator against latencies measured on an H100 by `python -m benchmarks.simulator`."""

import json
from pathlib import Path

import numpy as np
from benchmarks.simulator import misses


def test_simulated_latencies_are_close_to_measured_ones():
    measured = json.loads(Path(__file__).with_name("h100_latencies.json").read_text())
    missed = {pair: abs(miss) for pair, miss in misses(measured).items()}
    assert len(missed) >= 30
    assert np.median(list(missed.values())) <= 0.05
    assert {pair: miss for pair, miss in missed.items() if miss > 0.15} == {}
