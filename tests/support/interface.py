"""All that a program may rely on: flags, config keys with their defaults, and Python names."""

import inspect
import re
from typing import Literal, get_origin

import ardm
from data.sources import SOURCES
from models.networks.settings import NETWORKS
from tasks.ardm.trained import TrainedModel
from tasks.registry import TASKS
from tests.support.processes import call
from utils.config import Section

SCRIPTS = ("train", "evaluate", "sample", "compress", "data.listops.__main__")


def config_fields():
    """Each key's dotted name, and its field."""

    def walk(prefix, schema):
        for name, field in schema.model_fields.items():
            yield f"{prefix}.{name}", field
            for inner in getattr(field.annotation, "__args__", [field.annotation]):
                if hasattr(inner, "model_fields"):
                    yield from walk(f"{prefix}.{name}", inner)

    tasks = {name: entry.schema for name, entry in TASKS.items() if name != "toy"}
    for kind, schemas in (("task", tasks), ("source", SOURCES), ("network", NETWORKS)):
        for name, schema in schemas.items():
            yield from walk(f"{kind} {name}", schema)


def flags(script):
    return set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", call(script, "--help").stdout))


def methods():
    return {k: v for k, v in vars(TrainedModel).items() if not k.startswith("_")}


def offered():
    for script in SCRIPTS:
        yield from (f"flag {script} {flag}" for flag in flags(script))
    for key, field in config_fields():
        # Checkpoints store every key, but a user's config relies on the defaults.
        parts = field.default if isinstance(field.default, tuple) else [field.default]
        plain = not field.is_required() and not any(isinstance(p, Section) for p in parts)
        yield f"{key} = {field.default}" if plain else key
        if get_origin(field.annotation) is Literal:
            yield from (f"{key} may be {choice}" for choice in field.annotation.__args__)
    names = {name: getattr(ardm, name) for name in ardm.__all__}
    for name, value in (names | {f"model.{k}": v for k, v in methods().items()}).items():
        yield f"python {name}"
        if inspect.isfunction(value) or hasattr(value, "__dataclass_fields__"):
            for place, (key, each) in enumerate(inspect.signature(value).parameters.items()):
                yield f"python {name} {key} {'*' if each.kind == each.KEYWORD_ONLY else place}"
                if each.default is not each.empty:
                    yield f"python {name} {key} = {each.default}"
