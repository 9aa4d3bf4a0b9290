"""A frozen model: all that decoding needs, in one safetensors file that its hash names."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from models.networks import audio_features, image_features
from utils.coding.container import MODEL_ID_BYTES
from utils.errors import DamageError, UserError, first_line
from utils.space import Space

VERSION = 1
PREFIX, SUFFIX = "model-", ".safetensors"
Tensors = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class ModelFile:
    content: bytes
    id: bytes  # The start of the content's SHA-256.
    engine: str  # "grid" or "guarded"
    space: Space
    settings: dict[str, Any]  # The config's `model` section.
    tensors: Tensors

    @property
    def name(self) -> str:
        return name_for(self.id)

    @classmethod
    def create(
        cls, engine: str, space: Space, settings: dict[str, Any], tensors: Tensors
    ) -> "ModelFile":
        about = {"version": VERSION, "engine": engine, "space": space.to_dict(), "model": settings}
        # One key, because safetensors writes several in no fixed order.
        content = safetensors.numpy.save(tensors, {"ardm": json.dumps(about, sort_keys=True)})
        return cls.parse(content, "the new model")

    @classmethod
    def parse(cls, content: bytes, origin: object) -> "ModelFile":
        try:
            tensors = safetensors.numpy.load(content)
            header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
            about = json.loads(header["__metadata__"]["ardm"])
            if about["version"] > VERSION:
                raise UserError(f"{origin} has format version {about['version']}. Upgrade ardm.")
            space = Space.from_dict(about["space"])
            model = cls(content, identify(content), about["engine"], space, about["model"], tensors)
            if model.engine == "grid":
                model.window_weights()
            elif model.engine != "guarded":
                raise ValueError("unknown engine")
        except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
            raise DamageError(
                f"{origin} is not an intact model file ({first_line(error)}). "
                f"Model files are named {PREFIX}*{SUFFIX}, in a run's codec/ folder."
            ) from None
        return model

    @classmethod
    def read(cls, path: Path) -> "ModelFile":
        if not path.is_file():
            raise UserError(f"There is no model file {path}. Check the path.")
        model = cls.parse(path.read_bytes(), path)
        if is_named_by_id(path) and path.name != model.name:
            raise DamageError(f"The model file {path} is damaged. Restore it from a backup.")
        return model

    def window_weights(self) -> tuple[list[NDArray[np.float32]], int]:
        """A window network's matrices and radius, checked: the integer engine trusts them."""
        network, is_audio = self.settings["network"], self.space.kind == "audio"
        radius, width, depth = (int(network[key]) for key in ("radius", "width", "depth"))
        if not (2 <= radius <= 64 and 1 <= depth <= 8 and 16 <= width <= 512 and width % 16 == 0):
            raise ValueError("impossible network size")
        features = (audio_features if is_audio else image_features).feature_count(radius)
        outputs = 3 * int(self.settings["head"]["components"])
        shapes = {f"hidden.{n}": (width if n else features, width) for n in range(depth)}
        matrices = []
        for name, shape in (shapes | {"output": (width + features, outputs)}).items():
            matrix = self.tensors[f"network.{name}"].astype(np.float32)
            if matrix.shape != (1 if is_audio else 3, *shape) or not 3 <= outputs <= 768:
                raise ValueError(f"{name} has the wrong shape")
            if not np.isfinite(matrix).all():
                raise ValueError(f"{name} is not finite")
            matrices.append(matrix)
        return matrices, radius


def identify(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:MODEL_ID_BYTES]


def name_for(model_id: bytes) -> str:
    return f"{PREFIX}{model_id.hex()}{SUFFIX}"


def is_named_by_id(path: Path) -> bool:
    return bool(re.fullmatch(rf"{PREFIX}[0-9a-f]{{{2 * MODEL_ID_BYTES}}}\{SUFFIX}", path.name))
