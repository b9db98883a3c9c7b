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
class _Home:
    """The saved scenario that a draft may replace. All its states since one new start share it."""

    file: str | None = None


_State = tuple[Draft, _Home]


@dataclass
class Editor:
    """An action that fails leaves its message in `error`, and changes nothing else."""

    draft: Draft = field(default_factory=lambda: Draft(empty("micro_ops")))
    past: list[_State] = field(default_factory=list)
    future: list[_State] = field(default_factory=list)
    revision: int = 0  # counts changes, so that the widgets know to start again
    error: str | None = None
    key: str | None = None  # under which the draft, as it stands, is on disk
    unkept: str | None = None  # why it is not
    _own_key: str = field(default_factory=autosave.new_key)  # so that no tab overwrites another's
    _home: _Home = field(default_factory=_Home)

    @classmethod
    def resumed(cls, key: str | None) -> Self:
        """With the draft kept under `key` or, without one, with the last that was changed."""
        editor, keys = cls(), autosave.keys()
        with editor._attempt():
            if key and key not in keys:
                raise InputError(
                    f"the link's draft is not among the last {autosave.MOST_KEPT}, which are kept"
                )
            if key := key or next(iter(keys), None):
                editor.draft, editor._home.file = autosave.recall(key)
                editor.key = key
        return editor

    @property
    def file(self) -> str | None:
        """In the store, that the draft was opened from or last saved to."""
        return self._home.file

    def open(self, make: Callable[[], Draft], file: str | None = None) -> None:
        """A new start. What is edited and saved has seeded weights."""
        with self._attempt():
            self._advance(replace(make(), imported=None), _Home(file))

    def apply(self, edit: Callable[..., Document], *arguments: Any) -> None:
        with self._attempt():
            self._advance(Draft(edit(self.draft.document, *arguments)), self._home)

    def retype(self, text: str) -> None:
        with self._attempt():
            self._advance(Draft.from_text(text), self._home)

    def rename(self, name: str) -> None:
        self.apply(lambda document: document | {"name": name.strip() or "untitled"})

    def save(self) -> str | None:
        """Gives the path. It never replaces a file that this draft did not come from."""
        with self._attempt():
            if (name := store.file_name(self.draft)) != self.file and name in store.saved():
                raise InputError(f"{name} is saved already; give this scenario another name")
            path, self._home.file = store.save(self.draft), name
            self._keep()
            return str(path)
        return None

    def undo(self) -> None:
        self._step(self.past, self.future)

    def redo(self) -> None:
        self._step(self.future, self.past)

    @contextmanager
    def _attempt(self) -> Iterator[None]:
        self.error = None
        try:
            yield
        except InputError as error:
            self.error = str(error)

    def _advance(self, draft: Draft, home: _Home) -> None:
        self.future = [(draft, home)]
        self.redo()
        del self.past[:-MOST_UNDONE]

    def _step(self, source: list[_State], target: list[_State]) -> None:
        if source:
            uncached = Draft(self.draft.document, self.draft.typed)
            target.append((uncached, self._home))
            (self.draft, self._home), self.error = source.pop(), None
            self.revision += 1
            self._keep()

    def _keep(self) -> None:
        try:
            autosave.keep(self._own_key, self.draft, self.file)
        except InputError as error:
            self.unkept = str(error)
        else:
            self.key, self.unkept = self._own_key, None
