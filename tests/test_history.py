"""Runs kept on disk."""

from dataclasses import replace

import numpy as np
import pytest

from vdcores import runner
from vdcores.errors import InputError
from vdcores.formats.load import load
from vdcores.history import FOLDER_VARIABLE, History


@pytest.fixture(scope="module")
def run():
    return runner.run(load("copy").with_settings({"sms": 2}), backend="sim")


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "runs")


def another(run):
    return replace(run, summary=run.summary.model_copy(update={"latency_us": run.summary.latency_us + 1}))


def test_a_kept_run_opens_whole_after_a_restart(history, run, monkeypatch):
    run_id = history.keep(run)
    monkeypatch.setenv(FOLDER_VARIABLE, str(history.folder))
    again = History.of_user().open(run_id)
    assert (again.summary, again.scenario) == (run.summary, run.scenario)
    assert np.array_equal(again.trace.spans, run.trace.spans)
    assert History.of_user().listing().records[run_id].settings["sms"] == 2


def test_a_run_kept_twice_is_listed_once_and_keeps_its_name(history, run):
    history.rename(history.keep(run), " first\ntry ")
    history.keep(history.open(history.keep(run)))
    assert [record.name for record in history.listing().records.values()] == ["first try"]


def test_deleting_removes_only_that_run(history, run):
    gone, kept = history.keep(run), history.keep(another(run))
    history.delete(gone)
    assert {path.stem for path in history.folder.iterdir()} == {kept}
    with pytest.raises(InputError, match="has no run"):
        history.open(gone)


def test_a_damaged_run_is_reported_and_the_rest_open(history, run):
    broken, whole = history.keep(run), history.keep(another(run))
    path = history.folder / f"{broken}.vdrun"
    path.write_bytes(path.read_bytes()[:100])
    listing = history.listing()
    assert list(listing.records) == [whole]
    assert "damaged" in listing.damaged[broken]


@pytest.mark.parametrize("record", [None, b"{", b'{"version": 2}'])
def test_a_run_outlives_its_record(history, run, record):
    run_id = history.keep(run)
    path = history.folder / f"{run_id}.json"
    path.unlink() if record is None else path.write_bytes(record)
    assert history.listing().records[run_id].summary == run.summary


@pytest.mark.parametrize("action", [History.open, History.record, History.delete])
def test_only_an_id_names_a_file(history, run, tmp_path, action):
    outside = History(tmp_path).keep(run)
    with pytest.raises(InputError, match="not the id"):
        action(history, f"../{outside}")
    assert History(tmp_path).open(outside).summary == run.summary


def test_a_folder_that_cannot_be_made_is_named(run, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot be written"):
        History(tmp_path / "file" / "runs").keep(run)
