"""One tab's draft, with the way back to its earlier states."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

from vdcores.errors import InputError
from vdcores_app.assembly import autosave, store
from vdcores_app.assembly.draft import Draft
from vdcores_app.assembly.items import Document, empty

MOST_UNDONE = 100


@dataclass
class Editor:
    """An action that fails leaves its message in `error`, and changes nothing else."""

    draft: Draft = field(default_factory=lambda: Draft(empty("micro_ops")))
    past: list[Draft] = field(default_factory=list)
    future: list[Draft] = field(default_factory=list)
    revision: int = 0  # counts changes, so that the widgets know to start again
    error: str | None = None
    file: str | None = None  # in the store, that the draft was opened from or last saved to
    key: str | None = None  # under which the draft, as it stands, is on disk
    unkept: str | None = None  # why it is not
    _own_key: str = field(default_factory=autosave.new_key)  # so that no tab overwrites another's

    @classmethod
    def resumed(cls, key: str | None) -> Self:
        """With the draft kept under `key` or, without one, with the last that was changed."""
        editor, keys = cls(), autosave.keys()
        with editor.attempt():
            if key and key not in keys:
                raise InputError(
                    f"the link's draft is not among the last {autosave.MOST_KEPT}, which are kept"
                )
            if key := key or next(iter(keys), None):
                editor.draft, editor.file = autosave.recall(key)
                editor.key = key
        return editor

    def open(self, make: Callable[[], Draft], file: str | None = None) -> None:
        with self.attempt():
            draft, self.file = make(), file
            self._advance(replace(draft, imported=None))  # what is edited and saved has seeded weights

    def apply(self, edit: Callable[..., Document], *arguments: Any) -> None:
        with self.attempt():
            self._advance(Draft(edit(self.draft.document, *arguments)))

    def retype(self, text: str) -> None:
        self.open(lambda: Draft.from_text(text), self.file)

    def rename(self, name: str) -> None:
        self.apply(lambda document: document | {"name": name.strip() or "untitled"})

    def save(self) -> str | None:
        """Gives the path. It never replaces a file that this draft did not come from."""
        with self.attempt():
            if (name := store.file_name(self.draft)) != self.file and name in store.saved():
                raise InputError(f"{name} is saved already; give this scenario another name")
            path, self.file = store.save(self.draft), name
            self._keep()
            return str(path)
        return None

    def undo(self) -> None:
        self._step(self.past, self.future)

    def redo(self) -> None:
        self._step(self.future, self.past)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        self.error = None
        try:
            yield
        except InputError as error:
            self.error = str(error)

    def _advance(self, draft: Draft) -> None:
        self.future = [draft]
        self.redo()
        del self.past[:-MOST_UNDONE]

    def _step(self, source: list[Draft], target: list[Draft]) -> None:
        if source:
            target.append(Draft(self.draft.document, self.draft.typed))  # without what it has cached
            self.draft, self.error = source.pop(), None
            self.revision += 1
            self._keep()

    def _keep(self) -> None:
        try:
            autosave.keep(self._own_key, self.draft, self.file)
        except InputError as error:
            self.unkept = str(error)
        else:
            self.key, self.unkept = self._own_key, None
