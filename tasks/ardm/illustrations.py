"""Samples and charts that show how an ARDM is doing, in the loop and from `evaluate.py`."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from data import symbols
from data.examples import Values
from models.ardm.kl_tracker import KlTracker
from models.ardm.model import Ardm
from tasks.ardm.media import SUFFIXES, save_examples
from tasks.ardm.sampling import Generation
from utils.files import write_text
from utils.plots.charts import draw_components, draw_spectrograms
from utils.plots.pictures import grid, save_animation, tint_hidden, to_bytes

_FRAMES = {"image": 40, "text": 5}


def draw_samples(generation: Generation, count: int, stem: Path) -> list[Path]:
    """Samples, with the chain that led to them or, for sound, their spectrograms."""
    model, space = generation.model, generation.model.space
    calls = model.process.stages * generation.calls
    wanted = set(np.linspace(calls, 0, _FRAMES.get(space.kind, 0), endpoint=False).round())
    frames: list[tuple[Values, NDArray[np.bool_]]] = []
    done = 0

    def observe(x: Tensor, known: Tensor, stage: int) -> None:
        nonlocal done
        if (done := done + 1) in wanted:
            hidden = (~known[..., None] & (stage == 0)).expand_as(x).reshape(-1, *space.shape)
            frames.append((x.cpu().numpy().reshape(hidden.shape).copy(), hidden.cpu().numpy()))

    examples = generation.sample(count, observe if wanted else None)
    files = save_examples(examples, space, stem.with_suffix(SUFFIXES[space.kind]))
    if space.kind == "image":
        files.append(stem.with_name(f"{stem.name}-chain.gif"))
        tinted = (tint_hidden(to_bytes(x, space.levels), hidden) for x, hidden in frames)
        save_animation([grid(images) for images in tinted], files[-1])
    elif space.kind == "text":
        files.append(stem.with_name(f"{stem.name}-chain.txt"))
        lines = (symbols.decode(x[0], space.alphabet, hidden[0]) for x, hidden in frames)
        write_text(files[-1], "\n\n".join(lines) + "\n")
    elif space.kind == "audio":
        files.append(stem.with_name(f"{stem.name}-spectrograms.png"))
        draw_spectrograms(
            2 * examples.mean(axis=2) / space.levels - 1, space.sample_rate, files[-1]
        )
    return files


def illustrate(
    model: Ardm, tracker: KlTracker, count: int, folder: Path, show_progress: bool = False
) -> list[Path]:
    """Samples at the default budget, and the loss components so far."""
    generation = Generation(model, tracker.components(), show_progress=show_progress)
    files = draw_samples(generation, count, folder / "optimal")
    if tracker.history:
        files.append(folder / "loss-components.png")
        draw_components([(step, values.numpy()) for step, values in tracker.history], files[-1])
    return files
