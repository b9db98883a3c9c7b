"""Streamlit reads most text as Markdown, and users' names must stay text."""

import re

_PUNCTUATION = re.compile(r"([!-/:-@\[-`{-~])")


def plain(text: str) -> str:
    """Markdown that shows `text` as it is."""
    # Emoji, icons and bare links are recognised after escapes are undone. A word joiner breaks them up.
    unlinked = re.sub(r"(:|@|\bwww)(?=\S)", "\\1\u2060", text)
    return _PUNCTUATION.sub(r"\\\1", unlinked).replace("\n", "  \n")
