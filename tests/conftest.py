import sys

import pytest

from vdcores.backends.cuda.device import obstacle

MAIN = sys.modules["__main__"]


def pytest_collection_modifyitems(items):
    if reason := obstacle(0):
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason=reason))


@pytest.fixture(autouse=True)
def own_main(monkeypatch):
    """Streamlit leaves a page that it ran as `__main__`, which any process spawned later would import."""
    monkeypatch.setitem(sys.modules, "__main__", MAIN)


@pytest.fixture(params=["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    """Runs the test on each back end."""
    return request.param
