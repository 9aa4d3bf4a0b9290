"""Which output each input of a job gets. Names come from the inputs' paths, never their bytes."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from models.codec import model_file
from utils.coding.container import SUFFIX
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
    folders: list[Path] = field(default_factory=list)  # To create, so that empty ones survive.
    ignored: int = 0


def _renamed(name: str, decoding: bool) -> str:
    return name.removesuffix(SUFFIX) if decoding else name + SUFFIX


def _is_archive(name: str) -> bool:
    return name.endswith(SUFFIX) and name.removesuffix(SUFFIX) not in ("", ".", "..")


def _walk(root: Path, avoid: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder, with what is not a folder to enter. Those that are no files fail later."""
    unreadable: list[OSError] = []
    for name, folders, files in os.walk(root, onerror=unreadable.append):
        folder = Path(name)
        links = [entry for entry in folders if (folder / entry).is_symlink()]
        folders[:] = sorted(
            f for f in folders if f not in links and (folder / f).resolve() != avoid
        )
        yield folder, sorted(files + links)
    for error in unreadable:
        yield Path(error.filename).parent, [Path(error.filename).name]


def _add_folder(plan: Plan, root: Path, mirror: Path, decoding: bool) -> None:
    in_place = mirror.resolve() == root.resolve()
    plan.roots.append(mirror)
    for folder, names in _walk(root, mirror.resolve()):
        target = mirror / folder.relative_to(root)
        plan.folders.append(target)
        for name in names:
            is_model = name.startswith(model_file.PREFIX) and name.endswith(model_file.SUFFIX)
            if name.endswith(PARTIAL_SUFFIX) or (is_model and (decoding or in_place)):
                continue
            if (not _is_archive(name)) if decoding else (in_place and _is_archive(name)):
                plan.ignored += not in_place
            else:
                plan.items.append(Item(folder / name, target / _renamed(name, decoding), True))


def make_plan(
    paths: Sequence[Path], out: Path | None, decoding: bool, writing: bool = True
) -> Plan:
    plan = Plan()
    for path in paths:
        if not path.exists():
            raise UserError(f"There is no file or folder {path}. Check the path.")
    names_file = out is not None and len(paths) == 1 and not paths[0].is_dir() and not out.is_dir()
    if out and not names_file and out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file, but these inputs need a folder. Choose another -o.")
    for path in dict.fromkeys(paths):
        if path.is_dir():
            mirror = path if out is None else out if len(paths) == 1 else out / path.resolve().name
            _add_folder(plan, path, mirror, decoding)
        elif out and names_file:
            plan.items.append(Item(path, out, False))
        elif decoding and writing and not _is_archive(path.name):
            raise UserError(f"{path} does not end in {SUFFIX}. Name its output with -o.")
        else:
            target = (out or path.parent) / _renamed(path.name, decoding)
            plan.items.append(Item(path, target, len(paths) > 1))
    if writing:
        _refuse_clashes(plan.items)
    return plan


def _refuse_clashes(items: list[Item]) -> None:
    sources = {os.path.realpath(item.source) for item in items}
    for target, count in Counter(os.path.realpath(item.target) for item in items).items():
        if count > 1:
            raise UserError(f"Two inputs would both become {target}. Run them separately.")
        if target in sources:
            raise UserError(f"{target} is both an input and an output. Choose another -o.")
