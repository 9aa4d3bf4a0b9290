"""The paper's compression evaluation: code the test split to disk, decode it, and compare."""

import io
import json
import time
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch

from data.examples import Values
from losses.ardm import causal_bits
from models.codec.engines import Engine, Integers
from models.codec.guarded import GuardedEngine
from models.codec.workers import Workers, usable_cores
from tasks.ardm.batches import Draws
from tasks.ardm.task import ArdmTask
from tasks.run import Run
from utils.coding import container
from utils.coding.container import Form, Header, Method, Segment
from utils.coding.layout import Layout
from utils.coding.peers import peer_sizes
from utils.console import counted, duration, progress, say
from utils.errors import DamageError, UserError
from utils.files import write_bytes, write_text
from utils.formats.png import Picture
from utils.space import Space
from utils.training.evaluation import spread_indices
from utils.training.loader import to_device
from utils.training.task import collate

TIME_ALLOWED = 300.0  # Seconds, unless --limit says otherwise.
_SUFFIXES = {"image": ".png", "audio": ".wav", "text": ".txt", "array": ".raw"}


@dataclass
class Example:
    """As the file that `compress.py -d` will make of it."""

    path: Path
    values: Values
    samples: Integers  # (rows, width, channels)
    layout: Layout
    header: Header


def _example(values: Values, space: Space, folder: Path, index: int) -> Example:
    samples = values.astype(np.int32).reshape(len(values), -1, values.shape[-1])
    wide = space.levels > 256
    layout, header = Layout(False, samples.shape[1], samples.shape[2], 1 + wide, wide), Header()
    if space.kind == "audio":
        layout = Layout(True, 1, samples.shape[2], 2, signed=True)
        header = Header(Form.WAV, space.sample_rate)
    elif space.kind == "image":
        colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[space.channels]
        header = Header(Form.PNG, Picture(1, 1, 8 << wide, colour_type, False).parameter)
    elif space.alphabet:
        samples = np.array([ord(symbol) for symbol in space.alphabet], np.int32)[samples]
    path = folder / f"{index:06d}{_SUFFIXES[space.kind]}{container.SUFFIX}"
    return Example(path, values, samples, layout, header)


class _SplitCoder:
    def __init__(self, task: ArdmTask, engine: Engine) -> None:
        self._task, self._engine = task, engine

    def _payloads(self, batch: list[Example]) -> tuple[list[bytes | None], float]:
        segments, engine, model = [e.samples for e in batch], self._engine, self._task.model
        if isinstance(engine, GuardedEngine):
            return engine.encode_and_score(segments)
        rng = np.random.default_rng(0)  # Unused: every unit is scored.
        rows = collate([Draws(model).teacher_forced(e.values, None, rng) for e in batch])
        bits = float(causal_bits(model, to_device(rows, model.device))[0].sum())
        return engine.encode(segments, batch[0].layout), bits

    def encode(self, batch: list[Example]) -> Counter[str]:
        if not self._engine.accepts(batch[0].layout):
            raise UserError(
                f"The model cannot code {batch[0].path.stem} as a file: its channels or bit depth "
                "differ. Name the files to compress instead."
            )
        payloads, bits = self._payloads(batch)
        sizes = Counter(millibits=round(1000 * bits), examples=len(batch))
        for example, payload in zip(batch, payloads, strict=True):
            assert payload is not None
            header, layout = example.header, example.layout
            header.checksum = zlib.crc32(layout.write(example.samples))
            header.model_id, header.setting = self._engine.model.id, self._engine.setting
            rows, checksum = len(example.samples), zlib.crc32(payload)
            header.segments = [Segment(Method.MODEL, layout, rows, len(payload), checksum)]
            write_bytes(example.path, header.frame()[0] + payload)
            sizes.update(streams=len(payload), files=example.path.stat().st_size)
        return sizes

    def verify(self, batch: list[Example]) -> Counter[str]:
        """Decode from the files alone. Returns the peers' sizes."""
        files = [io.BytesIO(example.path.read_bytes()) for example in batch]
        segments = [container.read_header(file).segments[0] for file in files]
        layout, rows = segments[0].layout, [segment.rows for segment in segments]
        assert layout is not None
        decoded = self._engine.decode([file.read() for file in files], rows, layout)
        sizes = Counter(examples=len(batch))
        for example, samples in zip(batch, decoded, strict=True):
            if not np.array_equal(samples, example.samples):
                raise DamageError(f"{example.path} does not decode to its example.")
            sizes.update(peer_sizes(example.values, self._task.space))
        return sizes


def _seconds_per_example(engine: Engine, task: ArdmTask) -> float:
    """For one direction, from timing a single call of the network."""
    if not isinstance(engine, GuardedEngine):
        return 3e-6 * task.space.dims
    model = engine.ardm
    count = min(engine.batch_size, 8)
    x = model.as_units(torch.zeros(count, *task.space.shape, device=model.device))
    zero, block = x[:, 0, 0], x[:, : -(-model.process.units // engine.setting), 0]
    for _ in range(2):  # The first call also sets the library up.
        started = time.perf_counter()
        with torch.no_grad():
            model(x, x[..., 0] > 0, zero, zero, block).cpu()
    return (time.perf_counter() - started) * sum(map(len, engine.policy)) / len(x)


def code_test_split(
    run: Run, engine: Engine, limit: int | None, workers: Workers
) -> dict[str, Any]:
    task = run.ardm
    split, space = task.data.splits["test"], task.space
    if not len(split):
        raise UserError("This run has no test split. Name the files to compress instead.")
    each = 2 * _seconds_per_example(engine, task) / min(workers.jobs, usable_cores())
    indices = spread_indices(len(split), limit or max(1, int(TIME_ALLOWED / each)))
    rest = "" if limit or len(indices) == len(split) else " --limit all takes them all."
    say(
        f"Coding {len(indices):,} of {counted(len(split), 'test example')} and decoding them again "
        f"should take about {duration(each * len(indices))}.{rest}"
    )
    folder = run.folder.codec / f"test-{engine.model.id.hex()}-{engine.setting}"
    size = task.model.examples_per_call
    if isinstance(engine, GuardedEngine):
        size = min(engine.batch_size, -(-len(indices) // workers.jobs))
        write_text(folder / "policy.json", json.dumps({"block_starts": engine.policy}))

    def batches() -> Iterator[list[Example]]:
        for start in range(0, len(indices), size):
            examples = (
                _example(split.read(i), space, folder, i) for i in indices[start : start + size]
            )
            yield from (list(same) for _, same in groupby(examples, lambda e: e.layout))

    coder, ours, peers = _SplitCoder(task, engine), Counter[str](), Counter[str]()
    for label, work, sizes in (("encoding", coder.encode, ours), ("decoding", coder.verify, peers)):
        with progress(len(indices), label, "example") as bar:
            for found in workers.in_order(work, batches()):
                bar.update(found.pop("examples"))
                sizes.update(found)
    dims = sum(split.read(index).size for index in indices)
    return {
        "bpd": 8 * ours["streams"] / dims,
        "file_bpd": 8 * ours["files"] / dims,
        "model_bpd": ours["millibits"] / 1000 / dims,
        "examples": len(indices),
        "verified": True,  # `verify` raises otherwise.
        "peers": {name: 8 * total / dims for name, total in peers.items()},
        "step": run.step,
        "folder": str(folder),
    }


def describe(report: dict[str, Any]) -> str:
    figures = {
        "model's likelihood": report["model_bpd"],
        "coded streams": report["bpd"],
        "whole .ardm files": report["file_bpd"],
        **report["peers"],
    }
    return "\n".join(
        [
            f"{counted(report['examples'], 'test example')}, each a file in {report['folder']}",
            "All decode from disk bit for bit. Bits per dimension:",
            *(f"  {name:20}{value:.3f}" for name, value in figures.items()),
        ]
    )
