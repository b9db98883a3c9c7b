"""Exports as bytes."""

import io

from vdcores_app.report import formats
from vdcores_app.report.selection import Selection
from vdcores_app.report.writers import write_comparison, write_run, write_sweep


def _written(write, suffix, *before, **selection) -> bytes:
    file, kind = io.BytesIO(), formats.format_of(suffix, "a test", formats.OF_RUN)
    write(*before, kind, *([] if write is write_sweep else [Selection(**selection)]), file)
    return file.getvalue()


def of_run(run, suffix, **selection) -> bytes:
    return _written(write_run, suffix, run, **selection)


def of_comparison(a, b, suffix, **selection) -> bytes:
    return _written(write_comparison, suffix, a, b, **selection)


def of_sweep(sweep, suffix) -> bytes:
    return _written(write_sweep, suffix, sweep)
