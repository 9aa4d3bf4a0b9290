"""The shipped compression models. Once released, none is ever changed or removed."""

from pathlib import Path

from utils.errors import UserError, suggestion

FOLDER = Path(__file__).parent
PREFIX = "shipped:"
LEVEL_NAMES = ("fast", "default", "max")  # A file stores the position in this list.


def shipped_files() -> list[Path]:
    return sorted(FOLDER.glob("*.safetensors"))


def shipped_for(kind: str, level: str) -> Path:
    """The model that new files are coded with."""
    return FOLDER / ("audio-1.safetensors" if kind == "audio" else f"photo-{level}-1.safetensors")


def resolve_weights(name: str) -> Path:
    """A path, or a shipped model named like `shipped:photo-default-1`."""
    if not name.startswith(PREFIX):
        return Path(name).expanduser()
    name, known = name.removeprefix(PREFIX), {file.stem: file for file in shipped_files()}
    if name not in known:
        raise UserError(f"No model {name!r} is shipped. {suggestion(name, list(known), PREFIX)}")
    return known[name]
