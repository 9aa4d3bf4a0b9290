"""A trained ARDM as the Python API offers it: arrays in, arrays out."""

import io
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from data.arrays import ArrayExamples
from data.examples import Dataset
from models.codec import in_memory
from models.codec.engines import Engines
from tasks.ardm.evaluation import under_budget
from tasks.ardm.freezing import freeze
from tasks.ardm.sampling import Generation
from tasks.run import Run
from utils.coding.container import read_header
from utils.console import warn
from utils.errors import UserError
from utils.training.evaluation import evaluate


class TrainedModel:
    """Examples are integer arrays of `shape`, channels last, with values below `levels`.

    A single channel's axis may be left out. Sound is offset so that silence is `levels // 2`.
    """

    def __init__(self, run: Run) -> None:
        self._run, self._task = run, run.ardm
        self.shape, self.levels, self.step = run.ardm.space.shape, run.ardm.space.levels, run.step

    def _generation(self, **choices: Any) -> Generation:
        return Generation(self._task.model, self._task.tracker.components(), **choices)

    def _narrow(self, values: NDArray[Any]) -> NDArray[Any]:
        return values.astype(np.uint8 if self.levels <= 256 else np.uint16)

    def sample(
        self,
        num: int = 1,
        *,
        budget: int | None = None,
        seed: int = 0,
        temperature: float = 1.0,
        spread: float = 1.0,
        confident_first: bool = False,
    ) -> NDArray[Any]:
        """New examples: (num, *shape)."""
        if num < 1:
            raise UserError("num must be at least 1.")
        generation = self._generation(
            budget=budget,
            seed=seed,
            temperature=temperature,
            spread=spread,
            confident_first=confident_first,
        )
        return self._narrow(generation.sample(num))

    def inpaint(
        self,
        example: ArrayLike,
        mask: ArrayLike,
        *,
        budget: int | None = None,
        seed: int = 0,
        temperature: float = 1.0,
        spread: float = 1.0,
        confident_first: bool = False,
    ) -> NDArray[Any]:
        """One example of any size, drawn anew at the positions where `mask` is true."""
        generation = self._generation(
            budget=budget,
            seed=seed,
            temperature=temperature,
            spread=spread,
            confident_first=confident_first,
        )
        values, fill = np.asarray(example), np.asarray(mask).astype(bool)
        shaped = values[..., None] if values.ndim < len(self.shape) else values
        fill = fill[..., 0] if fill.shape == shaped.shape and self.shape[-1] == 1 else fill
        return self._narrow(generation.inpaint(shaped, fill)).reshape(values.shape)

    def bpd(self, examples: ArrayLike, *, budget: int | None = None, passes: int = 16) -> float:
        """The mean bound in bits per dimension on a stack of examples, or on one."""
        values, task = np.asarray(examples), self._task
        tails = [self.shape] + [self.shape[:-1]] * (self.shape[-1] == 1)
        if not values.size or not any(tail in (values.shape, values.shape[1:]) for tail in tails):
            raise UserError(f"The examples have shape {values.shape}, the model {self.shape}.")
        if values.dtype.kind not in "iu" or values.min() < 0 or values.max() >= self.levels:
            raise UserError(f"The examples must hold integers from 0 to {self.levels - 1}.")
        if passes < 1:
            raise UserError("passes must be at least 1.")
        stack = values.reshape(-1, *self.shape)
        given = ArrayExamples(stack, None, np.arange(len(stack)))
        scoring = task.on_other_data(Dataset(task.space, {"test": given}), passes)

        def measure() -> dict[str, float]:
            return evaluate(scoring, task.model, "test", batch_size=task.model.examples_per_call)

        return (measure() if budget is None else under_budget(scoring, budget, measure))["bpd"]

    def compress(
        self, data: bytes | NDArray[Any], *, level: str | None = None, budget: int | None = None
    ) -> bytes:
        """Like `ardm.compress`, with this model. It is frozen into the run's `codec/` folder."""
        engines = Engines(
            freeze(self._run, level, budget), level, budget, str(self._task.model.device)
        )
        archive = in_memory.compress(data, engines, exact=True)
        if engines.own and read_header(io.BytesIO(archive)).model_id != engines.own.id:
            warn("Your model does not fit this data, or did worse than the method that coded it.")
        return archive

    def decompress(self, data: bytes) -> bytes | NDArray[Any]:
        """Like `ardm.decompress`, for any model that this run has frozen."""
        device = str(self._task.model.device)
        return in_memory.decompress(data, Engines(device=device, folders=[self._run.folder.codec]))
