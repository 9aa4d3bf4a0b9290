"""How hatchling turns the checkout into one package, so that only `ardm` enters site-packages."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

_PACKAGES = ("tasks", "losses", "models", "data", "utils")
_SCRIPTS = ("train", "evaluate", "sample", "compress")
# The scripts get a package of their own, or `ardm.compress` would be a module and a function.
_REWRITES = {
    rf"(?m)^( *from )({'|'.join(_PACKAGES)})\b(?=[\w.]* import )": r"\1ardm.\2",
    rf"(?m)^( *from )({'|'.join(_SCRIPTS)})(?= import )": r"\1ardm.scripts.\2",
    rf"python ({'|'.join(_SCRIPTS)})\.py": r"ardm \1",
    r"(torchrun .*) train\.py": r"\1 -m ardm train",
    r"python -m data\.listops": "ardm listops",
}


def _places(root: Path) -> Iterator[tuple[Path, Path]]:
    """Each file, and where it goes inside the package."""
    yield root / "ardm.py", Path("__init__.py")
    yield root / "distribution/command.py", Path("__main__.py")
    yield root / "distribution/__init__.py", Path("scripts/__init__.py")
    yield from ((root / f"{name}.py", Path(f"scripts/{name}.py")) for name in _SCRIPTS)
    for folder in (*_PACKAGES, "configs"):
        for file in sorted((root / folder).rglob("[!.]*")):
            if file.suffix in (".py", ".yaml", ".safetensors"):
                yield file, file.relative_to(root)


class Nesting(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise SystemExit("ardm has no editable install. Run the checkout's scripts instead.")
        self._scratch = tempfile.TemporaryDirectory()
        for source, place in _places(Path(self.root)):
            content, target = source.read_bytes(), Path(self._scratch.name, place)
            for pattern, replacement in _REWRITES.items() if source.suffix == ".py" else ():
                content = re.sub(pattern.encode(), replacement.encode(), content)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
        Path(self._scratch.name, "py.typed").touch()
        build_data["force_include"][self._scratch.name] = "ardm"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


class Requirements(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        lines = Path(self.root, "requirements.txt").read_text(encoding="utf-8").splitlines()
        metadata["dependencies"] = [line for line in lines if line and not line.startswith("#")]
