"""Loading a user's own Python file. Only the command line does this, never a config or a run."""

import importlib
import sys
from pathlib import Path

from utils.errors import UserError


def load_plugin(path: Path) -> None:
    """Import it under its own name, so that spawned loader workers find its classes too."""
    if path.suffix != ".py" or not path.is_file():
        raise UserError(f"There is no plugin {path}. Pass the path of a .py file.")
    if "." in path.stem:
        raise UserError(f"Python cannot import {path.name}. Take the extra dot out of its name.")
    sys.path.append(str(path.resolve().parent))
    found = importlib.import_module(path.stem).__file__
    if found is None or Path(found).resolve() != path.resolve():
        raise UserError(f"Another module is already called {path.stem}. Rename {path}.")


def claim(name: str, what: str, holder: object, newcomer: object) -> None:
    """Refuse a name that is taken, unless by the same definition, as when a notebook reruns it."""
    origins = {
        (each.__module__, getattr(each, "__name__", "")) for each in (holder, newcomer) if each
    }
    if len(origins) > 1:
        raise UserError(f"{what} is already called {name!r}. Choose another name.")
