"""Rules about where code lives."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_cuda_folder_holds_no_python():
    """It would shadow NVIDIA's `cuda` namespace package, and break `import cupy`."""
    assert list((ROOT / "cuda").rglob("*.cu*"))
    assert list((ROOT / "cuda").rglob("*.py")) == []


def test_engine_knows_nothing_of_the_app():
    imports_app = re.compile(r"^\s*(from|import) (vdcores_app|streamlit|plotly)\b", re.MULTILINE)
    sources = (ROOT / "engine").rglob("*.py")
    assert [path for path in sources if imports_app.search(path.read_text(encoding="utf-8"))] == []
