"""Text from tokens as they come."""

from collections.abc import Callable

from vdcores.models.tokenizer import Tokenizer

_MOST_HELD = 64  # tokens; only bytes that are not UTF-8, or special tokens, go on for so long


class TextStream:
    """A token is decoded with only the few before it, so its cost does not grow with the text."""

    def __init__(
        self, tokenizer: Tokenizer, prompt_ids: list[int], on_text: Callable[[str], None] | None
    ) -> None:
        self._tokenizer, self._on_text = tokenizer, on_text
        self._lead = prompt_ids  # the tokens of the last piece, which start and end with a whole character
        self._held: list[int] = []
        self._pieces: list[str] = []

    def add(self, token: int) -> None:
        self._held.append(token)
        piece = self._tokenizer.continuation(self._lead, self._held)
        # A character may span tokens. Until its last byte comes, it decodes as U+FFFD.
        if (piece and not piece.endswith("\ufffd")) or len(self._held) >= _MOST_HELD:
            self._pass_on(piece)

    def finish(self) -> str:
        """Passes on what is held back, and returns the whole text."""
        self._pass_on(self._tokenizer.continuation(self._lead, self._held))
        return "".join(self._pieces)

    def _pass_on(self, piece: str) -> None:
        if piece:
            self._lead = self._held
            self._pieces.append(piece)
            if self._on_text:
                self._on_text(piece)
        self._held = []
