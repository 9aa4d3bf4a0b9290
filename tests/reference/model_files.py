"""Finding and reading a model file of the integer engine."""

import hashlib
import json
from collections import namedtuple

from safetensors import safe_open

from tests.reference.reader import require

# Each layer is an array of (networks, inputs, outputs), and the output layer is the last.
Model = namedtuple("Model", "radius layers")


def find_model(folder, model_id):
    for path in sorted(folder.glob("*.safetensors")):
        if hashlib.sha256(path.read_bytes()).digest().startswith(model_id):
            return read_model(path)
    raise ValueError(f"no model in {folder} has the id {model_id.hex()}")


def read_model(path):
    with safe_open(path, "numpy") as file:
        description = json.loads(file.metadata()["ardm"])
        require(description["engine"] == "grid", "the model is not for the integer engine")
        network = description["model"]["network"]
        names = [f"network.hidden.{n}" for n in range(network["depth"])] + ["network.output"]
        return Model(network["radius"], [file.get_tensor(name) for name in names])
