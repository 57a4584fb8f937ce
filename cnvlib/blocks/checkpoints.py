"""Finished tiles in the workdir: what a rerun resumes from, and how workers return results."""

import hashlib
import io
import pickle
from dataclasses import dataclass
from typing import Any

from cnvlib._store import Folder
from cnvlib.blocks.sinks import Spilled

_DIGEST_BYTES = hashlib.sha256().digest_size


class LostError(Exception):
    """A checkpoint, or a file that it refers to, is missing or damaged."""


@dataclass(frozen=True)
class Checkpoints:
    """The results of one pass, by the number of their tile. `key` says what the pass is."""

    workdir: Folder
    key: str

    def name(self, item: int | str) -> str:
        """Return the name of one of this pass's files in the workdir."""
        return f"passes/{self.key}/{item}"

    def finished(self) -> set[int]:
        """Return the tiles that have a checkpoint."""
        return {int(name) for name in self._folder.names() if name.isdecimal()}

    def discard(self) -> None:
        """Delete the pass's files."""
        self._folder.delete()

    @property
    def _folder(self) -> Folder:
        return self.workdir / "passes" / self.key

    def save(self, number: int, result: Any) -> None:
        """Keep a tile's result."""
        buffer = io.BytesIO()
        _Pickler(buffer, self.workdir).dump(result)
        content = buffer.getvalue()
        self.workdir.write(self.name(number), hashlib.sha256(content).digest() + content)

    def load(self, number: int, *, verify_spills: bool = True) -> Any:
        """Return a tile's result, or raise `LostError`."""
        try:
            file = self.workdir.read(self.name(number))
        except FileNotFoundError:
            file = b""
        content = file[_DIGEST_BYTES:]
        if hashlib.sha256(content).digest() != file[:_DIGEST_BYTES]:
            raise LostError(f"{self.workdir}/{self.name(number)} is missing or damaged")
        return _Unpickler(io.BytesIO(content), self.workdir, verify_spills).load()


class _Pickler(pickle.Pickler):
    """Leaves the workdir out of spilled blocks: it may move, and may hold credentials."""

    def __init__(self, file: io.BytesIO, workdir: Folder) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._workdir = workdir

    def persistent_id(self, item: Any) -> Any:
        if not isinstance(item, Spilled):
            return None
        elsewhere = None if item.folder.root == self._workdir.root else item.folder
        return elsewhere, item.digest, item.shape, item.dtype


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, workdir: Folder, verify_spills: bool) -> None:
        super().__init__(file)
        self._workdir, self._verify_spills = workdir, verify_spills

    def persistent_load(self, fields: Any) -> Spilled:
        block = Spilled(fields[0] or self._workdir, *fields[1:])
        if self._verify_spills and not block.is_intact():
            raise LostError(f"{block.folder}/{block.name} is missing or damaged")
        return block
