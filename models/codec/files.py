"""Compressing, restoring and testing single files on disk. No output is named until it is whole."""

import hashlib
import io
import os
import tempfile
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, cast

from models.codec.packing import Packer
from models.codec.plan import Item
from models.codec.unpacking import Unpacker
from models.codec.workers import Tick
from utils.coding.checksums import checksum_of, read_pieces
from utils.coding.container import Form, Header
from utils.errors import DamageError, UserError
from utils.files import atomic_write
from utils.formats.content import Content, as_bytes, take_apart
from utils.formats.png import NotPngError


@dataclass
class Result:
    target: Path | None
    original_bytes: int
    archive_bytes: int
    header: Header
    skipped: bool = False
    losses: list[str] = field(default_factory=list)


class _MismatchError(DamageError):
    """An archive is intact, but does not hold the file that it is compared with."""


class _Hasher(io.RawIOBase):
    """A file that keeps only a digest of what is written to it."""

    def __init__(self) -> None:
        self.digest = hashlib.sha256()

    def write(self, content: Any) -> int:
        self.digest.update(content)
        return len(content)


def _content(file: BinaryIO, form: Form) -> Content:
    size = file.seek(0, os.SEEK_END)
    return take_apart(file, size) if form in (Form.PNG, Form.WAV) else as_bytes(file, size)


def _digest(content: Content) -> tuple[Any, ...]:
    digest = hashlib.sha256()
    for piece in content.pieces():
        digest.update(piece)
    return content.parameter, [(r.layout, r.rows) for r in content.regions], digest.digest()


def _regular(path: Path) -> BinaryIO:
    if not path.is_file():
        what = "a link to a folder, or a folder that cannot be read" if path.is_dir() else ""
        raise UserError(f"it is {what or 'a broken link, a pipe or a device'}, not a file")
    return path.open("rb")


def _identity(path: Path) -> tuple[int, int]:
    status = path.lstat()
    return status.st_dev, status.st_ino


@dataclass
class FileCoder:
    packer: Packer
    force: bool = False
    verify: bool = False
    salvage: bool = False

    def __post_init__(self) -> None:
        self._written: set[tuple[int, int]] = set()  # Device and inode.
        self._naming = threading.Lock()

    def _name(self, partial: Path, target: Path) -> None:
        """Where the file system ignores case, two outputs may turn out to be one."""
        with self._naming:
            if os.path.lexists(target) and (not self.force or _identity(target) in self._written):
                raise UserError(
                    f"{target} appeared meanwhile, perhaps for a name that differs only in case. "
                    "Rename one of them"
                )
            partial.replace(target)
            if (identity := _identity(target))[1]:  # Some file systems number no inodes.
                self._written.add(identity)

    def _unpacker(self, archive: BinaryIO, path: Path, salvage: bool = False) -> Unpacker:
        return Unpacker(self.packer.engines, self.packer.workers, archive, path, salvage)

    def _finished(self, item: Item, plain: Path, archive: Path) -> Result | None:
        """If the output exists, it must be an earlier launch's result for this very input."""
        if not os.path.lexists(item.target):
            return None
        if item.target.exists() and not item.target.is_file():
            raise UserError(f"{item.target} is a folder, a pipe or a device. Choose another -o")
        if self.force:
            return None
        if not (item.resumable and item.target.is_file()):
            raise UserError(f"{item.target} exists. Pass --force to replace it")
        try:
            header = self._confirm(plain, archive, item.target.parent)
        except (_MismatchError, NotPngError):
            raise UserError(
                f"{item.target} exists and does not match. The archive is intact, so {plain} has "
                f"changed since, or is another file. Pass --force to replace {item.target.name}"
            ) from None
        except DamageError as error:
            remedy = ". Pass --force to write it again" if archive == item.target else ""
            raise DamageError(
                f"{item.target} exists, and {archive.name} is damaged: {error}{remedy}"
            ) from None
        return Result(item.target, plain.stat().st_size, header.file_bytes, header, True)

    def _confirm(self, plain: Path, archive: Path, scratch: Path) -> Header:
        """Checksums will do while the two still share a modification time. Otherwise, decode."""
        with _regular(plain) as original, _regular(archive) as packed:
            unpacker = self._unpacker(packed, archive)
            header = unpacker.header
            if self.packer.exact and header.form == Form.PNG:
                raise UserError(
                    f"{archive} was written without --exact. Pass --force to replace it"
                )
            if self.verify or plain.stat().st_mtime_ns != archive.stat().st_mtime_ns:
                self._compare(original, unpacker, scratch, lambda _: None)
            elif any(
                checksum_of(read_pieces(packed, s.length)) != s.checksum for s in header.segments
            ):
                raise DamageError("a segment fails its checksum")
            elif checksum_of(_content(original, header.form).pieces()) != header.checksum:
                raise _MismatchError
        return header

    def compress(self, item: Item, tick: Tick) -> Result:
        if finished := self._finished(item, item.source, item.target):
            return finished
        with _regular(item.source) as source:
            before = os.fstat(source.fileno())
            with atomic_write(item.target, before, self._name) as out:
                header = self.packer.pack(
                    source, before.st_size, out, tick, str(item.target.parent)
                )
                if self.verify:
                    self._compare(
                        source, self._unpacker(out, item.target), item.target.parent, tick
                    )
                after = os.fstat(source.fileno())
                source.seek(before.st_size)  # Some files, as under /proc, understate their size.
                if source.read(1) or after.st_mtime_ns != before.st_mtime_ns:
                    raise UserError("it changed while it was read. Try again when it is complete")
        return Result(item.target, before.st_size, header.file_bytes, header)

    def _compare(self, source: BinaryIO, unpacker: Unpacker, scratch: Path, tick: Tick) -> None:
        """Restore the file as `-d` would, and compare that with the source."""
        if unpacker.header.form == Form.PNG:
            with tempfile.TemporaryFile(dir=scratch) as restored:
                unpacker.unpack(restored, tick)
                same = _digest(_content(restored, Form.PNG)) == _digest(_content(source, Form.PNG))
        else:
            unpacker.unpack(cast(BinaryIO, hasher := _Hasher()), tick)
            same = hasher.digest.digest() == _digest(_content(source, Form.BYTES))[-1]
        if not same:
            raise _MismatchError("it does not decode to what it was, so nothing was written")

    def decompress(self, item: Item, tick: Tick) -> Result:
        if finished := self._finished(item, item.target, item.source):
            return finished
        try:
            return self._restore(item.source, item.target, False, tick)
        except DamageError as error:
            if not self.salvage:
                raise
            target = item.target.with_name(f"{item.target.stem}.salvaged{item.target.suffix}")
            if os.path.lexists(target) and not self.force:
                raise DamageError(f"{error}. {target} exists. Pass --force to replace it") from None
        return self._restore(item.source, target, True, tick)

    def _restore(self, source: Path, target: Path, salvage: bool, tick: Tick) -> Result:
        with _regular(source) as archive:
            status, unpacker = os.fstat(archive.fileno()), self._unpacker(archive, source, salvage)
            with atomic_write(target, status, self._name) as out:
                unpacker.unpack(out, tick)
                size = out.tell()
                if unpacker.intact_share == 0:
                    raise DamageError(f"{'; '.join(unpacker.losses)}. Nothing else is left to save")
        share = [f"{unpacker.intact_share:.1%} of it is intact"] * (unpacker.intact_share < 1)
        return Result(target, size, status.st_size, unpacker.header, losses=unpacker.losses + share)

    def test(self, item: Item, tick: Tick) -> Result:
        with _regular(item.source) as archive:
            unpacker = self._unpacker(archive, item.source)
            unpacker.unpack(cast(BinaryIO, _Hasher()), tick)
        header = unpacker.header
        return Result(None, sum(s.size for s in header.segments), header.file_bytes, header)
