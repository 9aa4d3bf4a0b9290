"""The configs that come with ardm, for commands that run outside the checkout."""

import os
from pathlib import Path

from utils.errors import UserError, suggestion

CONFIGS = Path(__file__).parents[1] / "configs"


def find_bundled(name: str) -> Path:
    """`demo`, `demo.yaml` and `configs/demo.yaml` name the same one."""
    known, stem = sorted(file.stem for file in CONFIGS.glob("*.yaml")), Path(name).stem
    if stem not in known:
        hint = suggestion(f"{stem}.yaml", [f"{each}.yaml" for each in known], "configs/")
        raise UserError(f"There is no config file {name}, nor a bundled one. {hint}")
    return CONFIGS / f"{stem}.yaml"


def locate_config(path: Path) -> Path:
    """The user's own file comes first."""
    if os.path.lexists(path) or path.parent != Path("configs") or path.suffix != ".yaml":
        return path
    return find_bundled(str(path))
