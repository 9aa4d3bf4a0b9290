"""Files that appear whole or not at all."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PARTIAL_SUFFIX = ".ardm-partial"


@contextmanager
def atomic_write(
    path: Path,
    like: os.stat_result | None = None,
    rename: Callable[[Path, Path], object] = Path.replace,
) -> Iterator[BinaryIO]:
    """Write under a temporary name, and rename once the bytes are on disk.

    The file takes the permissions and times of `like`, where the file system has them.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # A digest stands for the name, which may already be as long as names can be.
    digest = hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]
    partial = path.with_name(f".{digest}-{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        with partial.open("w+b") as file:
            if like:
                with suppress(OSError):
                    partial.chmod(like.st_mode & 0o777)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if like:
            with suppress(OSError):
                os.utime(partial, ns=(like.st_atime_ns, like.st_mtime_ns))
        rename(partial, path)
    except OSError as error:
        if error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def remove_partials(folder: Path) -> None:
    """Delete what killed writers left below `folder`, sparing the files of live ones."""
    import psutil

    for partial in folder.rglob(f".*-*{PARTIAL_SUFFIX}"):
        writer = partial.name.removesuffix(PARTIAL_SUFFIX).rpartition("-")[2]
        if writer.isdecimal() and not psutil.pid_exists(int(writer)):
            partial.unlink(missing_ok=True)
