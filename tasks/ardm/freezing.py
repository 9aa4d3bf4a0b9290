"""Freezing a checkpoint as a model file, which outlives it in the run's `codec/` folder."""

import json

import numpy as np
import torch

from data.examples import digest
from models.ardm.policy import optimal_policy
from models.ardm.traversal import draw_ranks, exact_bits
from models.codec.engines import check_effort
from models.codec.model_file import ModelFile, Tensors
from tasks.ardm.task import ArdmTask
from tasks.run import Run
from utils.console import progress, say, warn
from utils.errors import UserError
from utils.files import write_bytes, write_text
from utils.randomness import generator
from utils.training.evaluation import spread_indices

CANDIDATE_ORDERS = 5
_SEARCH_POSITIONS = 1 << 14  # Training examples worth this many positions score each order.
_COMPONENT_UNIT = 1 << 24  # Integer components keep every sum of the policy search exact.


def search_order(task: ArdmTask) -> torch.Tensor:
    """The best of a few random orders, by exact likelihood on the same training examples."""
    model, space = task.model, task.space
    rngs = (generator(task.config.seed, "order", n) for n in range(CANDIDATE_ORDERS))
    candidates = [draw_ranks(model, rng) for rng in rngs]
    if model.fixed_order:
        return candidates[0]
    try:
        examples = task.data.splits["train"]
    except UserError as error:
        warn(f"Taking a random order, since there is no training data to search on. {error}")
        return candidates[0]
    indices = spread_indices(len(examples), max(1, min(64, _SEARCH_POSITIONS // space.positions)))
    x = model.as_units(torch.from_numpy(np.stack([space.pad(examples.read(i)) for i in indices])))
    policy = optimal_policy(task.tracker.components(), model.resolve_budget(None))
    costs = []
    say(f"Choosing the best of {len(candidates)} orders, once for these weights.")
    with progress(len(candidates), "searching orders", "order") as bar:
        for ranks in candidates:
            batches = x.split(model.examples_per_walk(policy))
            bits = [exact_bits(model, b, ranks.expand(len(b), -1, -1), policy) for b in batches]
            costs.append(float(torch.cat(bits).mean()) / space.dims)
            bar.update()
    say(
        f"Orders on training data: {', '.join(f'{cost:.4f}' for cost in costs)} bits per dimension."
    )
    return candidates[int(np.argmin(costs))]


def freeze(run: Run, level: str | None = None, budget: int | None = None) -> ModelFile:
    """The model file of the run's chosen weights. The same weights always get the same file.

    `level` and `budget` are only checked here, so that a wrong one fails before any work.
    """
    task, index_path = run.ardm, run.folder.codec / "index.json"
    model = task.model
    is_window = model.causal and model.config.network.name == "window"
    engine = "grid" if is_window and task.space.kind != "array" else "guarded"
    check_effort(engine, level, budget)
    model.resolve_budget(budget)
    tensors: Tensors = {
        name: t.cpu().contiguous().numpy() for name, t in model.state_dict().items()
    }
    if not all(np.isfinite(array).all() for array in tensors.values()):
        raise UserError(f"The weights of step {run.step} are not finite. Use another --checkpoint.")
    key = f"step-{run.step}-{digest(tensors.values())}"
    try:
        index = dict(json.loads(index_path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        index = {}  # It only saves repeating the search.
    if key in index and (path := run.folder.codec / str(index[key])).is_file():
        return ModelFile.read(path)
    if engine == "grid":
        tensors = {name: array.astype(np.float16) for name, array in tensors.items()}
    else:
        components = task.tracker.components() * model.process.steps * _COMPONENT_UNIT
        tensors["components"] = np.rint(components).astype(np.int64)
        tensors["ranks"] = search_order(task).numpy().astype(np.int32)
    frozen = ModelFile.create(engine, task.space, model.config.to_dict(), tensors)
    write_bytes(run.folder.codec / frozen.name, frozen.content)
    write_text(index_path, json.dumps(index | {key: frozen.name}, indent=1))
    say(
        f"Froze step {run.step} as {run.folder.codec / frozen.name}. Files coded with it need it, "
        "and any plugin that defines its network."
    )
    return frozen
