"""Which output each input of a job gets. Names come from the inputs' paths, never their bytes."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from models.codec import model_file
from utils.coding.container import MAGIC, SUFFIX
from utils.errors import UserError
from utils.files import PARTIAL_SUFFIX


@dataclass(frozen=True)
class Item:
    source: Path
    target: Path
    resumable: bool  # Part of a folder or a list, so an output that is already right is skipped.


@dataclass
class Plan:
    items: list[Item] = field(default_factory=list)
    roots: list[Path] = field(default_factory=list)  # Where each input folder is mirrored.
    folders: list[tuple[Path, Path]] = field(default_factory=list)  # Source and mirror.
    output_folder: Path | None = None  # If single files go into one.
    unfinished: list[Path] = field(default_factory=list)  # What a killed job left behind.
    left_out: list[Path] = field(default_factory=list)


def _renamed(name: str, decoding: bool) -> str:
    return name.removesuffix(SUFFIX) if decoding else name + SUFFIX


def _is_archive(name: str) -> bool:
    return name.endswith(SUFFIX) and name.removesuffix(SUFFIX) not in ("", ".", "..")


def _is_our_model(path: Path) -> bool:
    if not model_file.is_named_by_id(path) or not os.path.isfile(path):
        return False
    return path.name == model_file.name_for(model_file.identify(path.read_bytes()))


def _is_our_archive(path: Path) -> bool:
    if not _is_archive(path.name) or not os.path.isfile(path):
        return False
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC
    return False


def _walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder, with what is not a folder to enter. Those that are no files fail later."""
    unreadable: list[OSError] = []
    for name, folders, files in os.walk(root, onerror=unreadable.append):
        folder = Path(name)
        links = [entry for entry in folders if (folder / entry).is_symlink()]
        folders[:] = sorted(set(folders) - set(links))
        yield folder, sorted(files + links)
    for error in unreadable:
        yield Path(error.filename).parent, [Path(error.filename).name]


def _add_folder(plan: Plan, root: Path, mirror: Path, decoding: bool, writing: bool) -> None:
    in_place = mirror.resolve() == root.resolve()
    nested = not in_place and mirror.resolve().is_relative_to(root.resolve())
    os.scandir(root).close()  # If it cannot be read, say so now.
    plan.roots.append(mirror)
    for folder, names in _walk(root):
        among_outputs = nested and folder.resolve().is_relative_to(mirror.resolve())
        target = mirror / folder.relative_to(root)
        plan.folders += [] if among_outputs else [(folder, target)]
        plan.unfinished += [folder / name for name in names if name.endswith(PARTIAL_SUFFIX)]
        for path in (folder / name for name in names if not name.endswith(PARTIAL_SUFFIX)):
            if decoding:
                wanted = _is_archive(path.name) and not among_outputs
                expected = (in_place and writing) or among_outputs or _is_our_model(path)
            else:
                expected = (in_place or among_outputs) and (
                    _is_our_archive(path) or _is_our_model(path)
                )
                wanted = not (expected or among_outputs)
            if decoding and not among_outputs and os.path.isdir(path):  # Not entered: a failure.
                plan.items.append(Item(path, target / (path.name + SUFFIX), True))
            elif wanted:
                plan.items.append(Item(path, target / _renamed(path.name, decoding), True))
            elif not expected:
                plan.left_out.append(path)


def make_plan(
    paths: Sequence[Path], output: str | None, decoding: bool, writing: bool = True
) -> Plan:
    plan, out = Plan(), Path(output).expanduser() if output else None
    for path in paths:
        if not path.exists():
            raise UserError(f"There is no file or folder {path}. Check the path.")
    names_file = out is not None and len(paths) == 1 and not paths[0].is_dir() and not out.is_dir()
    names_file &= not str(output).endswith(("/", os.sep))
    if out and not names_file and out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file, but these inputs need a folder. Choose another -o.")
    for path in dict.fromkeys(paths):
        if path.is_dir():
            mirror = path if out is None else out if len(paths) == 1 else out / path.resolve().name
            _add_folder(plan, path, mirror, decoding, writing)
        elif out and names_file:
            plan.items.append(Item(path, out, False))
        elif decoding and writing and not _is_archive(path.name):
            raise UserError(f"{path} does not end in {SUFFIX}. Name its output with -o.")
        else:
            plan.output_folder = out
            target = (out or path.parent) / _renamed(path.name, decoding)
            plan.items.append(Item(path, target, len(paths) > 1))
    if writing:
        _refuse_clashes(plan.items)
    return plan


def _entry(path: Path) -> Path:
    """The folder entry that a rename would replace: a link itself, not what it points to."""
    return Path(os.path.realpath(path.parent), path.name)


def _refuse_clashes(items: list[Item]) -> None:
    sources = {p for i in items for p in (_entry(i.source), Path(os.path.realpath(i.source)))}
    for target, count in Counter(_entry(item.target) for item in items).items():
        if count > 1:
            raise UserError(f"Two inputs would both become {target}. Run them separately.")
        if target in sources:
            raise UserError(f"{target} is both an input and an output. Choose another -o.")
