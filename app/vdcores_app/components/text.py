"""Streamlit reads most text as Markdown, and users' names must stay text."""

import re
from collections.abc import Mapping

_PUNCTUATION = re.compile(r"([!-/:-@\[-`{-~])")


def plain(text: str) -> str:
    """Markdown that shows `text` as it is."""
    # Emoji, icons and bare links are recognised after escapes are undone. A word joiner breaks them up.
    unlinked = re.sub(r"(:|@|\bwww)(?=\S)", "\\1\u2060", text)
    return _PUNCTUATION.sub(r"\\\1", unlinked).replace("\n", "  \n")


def facts(rows: Mapping[str, str]) -> str:
    """Markdown for a list of names and values. `st.table` would make the first click wait for pandas."""
    return "  \n".join(f":gray[{plain(name)}] &ensp;{plain(value)}" for name, value in rows.items())
