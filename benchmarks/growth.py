"""How a step grows with the batch and with the context.

python -m benchmarks.growth [--out FILE.json]
"""

import argparse
from pathlib import Path

from benchmarks.common import MODELS, print_table, save
from benchmarks.gpu import latencies_us
from vdcores.backends.cuda import floor
from vdcores.formats.load import load

BATCHES, CONTEXTS = (2, 4, 8, 16), (1024, 8192, 32_768)
CHANGES = ("", *(f"batch={n}" for n in BATCHES), *(f"context={n}" for n in CONTEXTS))
_BASE_CONTEXT = 128


def streaming_us(name: str, context: int) -> float:
    """To read the keys and values that this context adds."""
    config = load(name).config()
    position_bytes = 2 * 2 * config.kv_heads * config.head_size * config.num_hidden_layers
    return (context - _BASE_CONTEXT) * position_bytes / floor.read_bandwidth(0) / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path)
    arguments, times = parser.parse_args(), {name: latencies_us(name, CHANGES) for name in MODELS}
    save(times, arguments.out)
    rows = [
        [name, f"{t['']:.0f}", *(f"{t[f'batch={n}']:.0f} ({t[f'batch={n}'] / t['']:.2f})" for n in BATCHES)]
        for name, t in times.items()
    ]
    print_table(["µs (over batch 1)", "batch 1", *map(str, BATCHES)], rows)
    rows = [
        [name, *(f"{t[f'context={n}'] - t['']:.0f} ({streaming_us(name, n):.0f})" for n in CONTEXTS)]
        for name, t in times.items()
    ]
    print_table(["added µs (streaming the added cache)", *(f"context {n:,}" for n in CONTEXTS)], rows)


if __name__ == "__main__":
    main()
