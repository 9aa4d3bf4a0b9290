"""Which model and engine code a file, and where a file's model is found again."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from models.codec.model_file import ModelFile, identify, name_for
from models.pretrained.catalogue import LEVEL_NAMES, shipped_files, shipped_for
from utils.coding.container import Header
from utils.coding.layout import Layout
from utils.errors import DamageError, UserError

Integers = NDArray[np.int32]  # A segment: (rows, width, channels), unsigned.


class Engine(Protocol):
    model: ModelFile
    setting: int  # The level or the budget.

    def accepts(self, layout: Layout) -> bool: ...

    def rows_per_segment(self, layout: Layout, rows: int) -> int: ...

    def encode(self, segments: Sequence[Integers], layout: Layout) -> list[bytes | None]:
        """A payload for each segment, or None where its values are beyond the model."""

    def decode(
        self, payloads: Sequence[bytes], rows: Sequence[int], layout: Layout
    ) -> list[Integers]: ...


def check_effort(engine: str, level: str | None, budget: int | None) -> None:
    if budget is not None and engine == "grid":
        raise UserError("--budget is not for window networks such as this one. Use --level.")
    if level is not None and engine != "grid":
        raise UserError("--level is for left-to-right window networks only. Use --budget.")
    if level not in (None, *LEVEL_NAMES):
        raise UserError(f"There is no level {level!r}. Choose from {', '.join(LEVEL_NAMES)}.")


class Engines:
    """Builds each engine once, for any number of threads."""

    def __init__(
        self,
        own: ModelFile | None = None,
        level: str | None = None,
        budget: int | None = None,
        device: str = "auto",
        folders: Sequence[Path] = (),  # Where else model files may be.
    ) -> None:
        check_effort(own.engine if own else "grid", level, budget)
        self.own, self.level = own, level or "default"
        self._budget, self._device, self._folders = budget, device, list(folders)
        self._shipped: dict[Path, ModelFile] = {}
        self._models = {own.id: own} if own else {}
        self._engines: dict[tuple[bytes, int | None], Engine] = {}
        self._lock = threading.RLock()

    def _engine(self, model: ModelFile, setting: int | None) -> Engine:
        with self._lock:
            if (model.id, setting) not in self._engines:
                self._engines[model.id, setting] = self._build(model, setting)
            return self._engines[model.id, setting]

    def _build(self, model: ModelFile, setting: int | None) -> Engine:
        if model.engine == "grid":
            from models.codec.grid.engine import GridEngine

            if setting is None or setting >= len(LEVEL_NAMES):
                raise UserError(f"it was coded at the unknown level {setting}. Upgrade ardm")
            return GridEngine(model, setting)
        from models.codec.guarded import GuardedEngine
        from utils.training.devices import choose_device

        return GuardedEngine(model, setting, choose_device(self._device))

    def own_engine(self) -> Engine | None:
        if self.own is None:
            return None
        is_grid = self.own.engine == "grid"
        return self._engine(self.own, LEVEL_NAMES.index(self.level) if is_grid else self._budget)

    def for_encoding(self, layout: Layout) -> Engine | None:
        """The user's own model if it fits these samples, and otherwise a shipped one."""
        if (own := self.own_engine()) and own.accepts(layout):
            return own
        path = shipped_for("audio" if layout.is_audio else "image", self.level)
        with self._lock:
            if path not in self._shipped:
                self._shipped[path] = ModelFile.read(path)
        engine = self._engine(self._shipped[path], LEVEL_NAMES.index(self.level))
        return engine if engine.accepts(layout) else None

    def locate(self, model_id: bytes, archive: Path | None) -> Path | None:
        """A shipped model, or a model file in the given folders or in any above the archive."""
        folders = [*self._folders, *(archive.absolute().parents if archive else ())]
        named = (folder / name_for(model_id) for folder in folders)
        for path in (*shipped_files(), *filter(Path.is_file, named)):
            if identify(path.read_bytes()) == model_id:
                return path
            if path.name == name_for(model_id):
                raise DamageError(f"its model file {path} is damaged. Restore that from a backup")
        return None

    def for_decoding(self, header: Header, archive: Path | None) -> Engine | None:
        if not header.model_id:
            return None
        with self._lock:
            if header.model_id not in self._models:
                if not (path := self.locate(header.model_id, archive)):
                    raise UserError(
                        f"it needs the model {name_for(header.model_id)}. Pass that file with "
                        "--model, or the run that made it with --workdir. If a later ardm wrote it "
                        "with a shipped model, upgrade"
                    )
                self._models[header.model_id] = ModelFile.read(path)
        return self._engine(self._models[header.model_id], header.setting)
