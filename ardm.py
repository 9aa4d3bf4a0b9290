"""The Python API. docs/api.md describes each name. Each imports what it needs when it is used."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from utils.errors import ArdmError, DamageError, UserError
from utils.plugins import claim

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from data.examples import Dataset, Examples
    from data.settings import SourceConfig
    from models.codec.engines import Engines
    from models.networks.settings import Ports
    from tasks.ardm.trained import TrainedModel
    from utils.space import Space
    from utils.tuning.environment import TuningEnvironment

__all__ = [
    "ArdmError",
    "DamageError",
    "Dataset",
    "Examples",
    "Ports",
    "SourceConfig",
    "Space",
    "UserError",
    "compress",
    "decompress",
    "load",
    "register_network",
    "register_objective",
    "register_source",
    "tuning_environment",
]

Location = str | PathLike[str]
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
ClassT = TypeVar("ClassT", bound=type[Any])


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'ardm' has no attribute {name!r}")
    from data.examples import Dataset, Examples
    from data.settings import SourceConfig
    from models.networks.settings import Ports
    from utils.space import Space

    return {each.__name__: each for each in (Dataset, Examples, Ports, SourceConfig, Space)}[name]


def load(
    workdir: Location,
    *,
    checkpoint: str | int | None = None,
    ema: bool = True,
    device: str = "auto",
) -> "TrainedModel":
    """A run's newest averaged weights, or those of the checkpoint `"best"` or of a step."""
    from tasks.ardm.trained import TrainedModel
    from tasks.run import RunChoice

    which = None if checkpoint is None else str(checkpoint)
    return TrainedModel(RunChoice(Path(workdir), which, ema, device).open())


def _engines(
    model: Location | None, level: str | None = None, budget: int | None = None
) -> "Engines":
    from models.codec.engines import Engines
    from models.codec.model_file import ModelFile

    return Engines(
        None if model is None else ModelFile.read(Path(model).expanduser()), level, budget
    )


def compress(
    data: "bytes | NDArray[Any]",
    *,
    level: str | None = None,
    budget: int | None = None,
    model: Location | None = None,
    exact: bool = True,
) -> bytes:
    """An `.ardm` file's bytes. With `exact=False` a PNG is smaller, but keeps only its content."""
    from models.codec import in_memory

    return in_memory.compress(data, _engines(model, level, budget), exact)


def decompress(data: bytes, *, model: Location | None = None) -> "bytes | NDArray[Any]":
    """What `compress` was given: bytes, or an array of the same shape and type."""
    from models.codec import in_memory

    return in_memory.decompress(data, _engines(model))


def tuning_environment(config: Location, workdir: Location, *overrides: str) -> "TuningEnvironment":
    """The Gymnasium environment of a tuning config. It keeps any files in `workdir`."""
    from tasks.registry import load_config, prepare_run
    from tasks.tuning.episodes import make_environment
    from tasks.tuning.settings import TuningConfig
    from utils.training.devices import choose_device

    settings = load_config(Path(config), overrides)
    if not isinstance(settings, TuningConfig):
        raise UserError(f"{config} is no tuning config. See configs/tune_lr.yaml for the form.")
    prepare_run(settings, Path(workdir))
    return make_environment(settings, Path(workdir), choose_device(settings.device))


def register_network(name: str) -> Callable[[ClassT], ClassT]:
    """Decorate an `nn.Module`, so that `model.network.name` can name it."""
    from models.networks.registration import add_network

    def register(network: ClassT) -> ClassT:
        add_network(name, network)
        return network

    return register


def register_source(name: str) -> Callable[[ClassT], ClassT]:
    """Decorate a subclass of `SourceConfig`, so that `data.source` can name it."""
    from data.sources import SOURCES

    def register(source: ClassT) -> ClassT:
        claim(name, "A data source", SOURCES.get(name), source)
        SOURCES[name] = source
        return source

    return register


def register_objective(name: str) -> Callable[[FunctionT], FunctionT]:
    """Decorate a function of (bits, counted, time), so that `loss.name` can name it."""
    from losses.ardm import BOUNDS, OBJECTIVES, ArdmObjective

    def register(objective: FunctionT) -> FunctionT:
        holder = ArdmObjective if name in BOUNDS else OBJECTIVES.get(name)
        claim(name, "An objective", holder, objective)
        OBJECTIVES[name] = objective
        return objective

    return register
