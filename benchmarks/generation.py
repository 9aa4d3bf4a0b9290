"""Sampling and coding the test split, beside the very same network calls on their own.

  python -m benchmarks.generation runs/mnist runs/text_small

Each job runs as its script runs it, from the loaded run to the written files, at budget 50.
Coding includes decoding, comparing and the peers' sizes. Then its calls are made again alone.
"""

import argparse
import io
import time
from collections.abc import Callable
from contextlib import redirect_stderr
from typing import Any

import torch
from torch import nn

import sample
from models.codec.engines import Engines
from models.codec.guarded import GuardedEngine
from models.codec.workers import Workers, usable_cores
from tasks.ardm.compression import code_test_split
from tasks.ardm.freezing import freeze
from tasks.run import RunChoice
from tasks.sampling import sample_run


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _compare(job: Callable[[], object], network: nn.Module, jobs: int, rounds: int) -> str:
    calls: list[tuple[Any, ...]] = []
    with network.register_forward_pre_hook(lambda _, inputs: calls.append(inputs)):
        job()

    @torch.no_grad()
    def replay(worker: int) -> None:
        for inputs in calls[worker::jobs]:
            network(*inputs)

    whole = alone = 0.0
    with Workers(jobs) as workers:
        for _ in range(rounds):
            whole += _seconds(job) / rounds
            each = map if jobs == 1 else workers.map
            alone += _seconds(lambda: list(each(replay, range(jobs)))) / rounds  # noqa: B023
    return f"{alone:.2f} | {whole:.2f} | {100 * (whole / alone - 1):+.0f}"


def _measure(workdir: str, limit: int, rounds: int) -> str:
    run, cores = RunChoice(workdir, device="cpu").open(), usable_cores()
    model, options = run.ardm.model, sample.build_parser().parse_args([])
    engine = Engines(freeze(run), device="cpu").own_engine()
    assert isinstance(engine, GuardedEngine)
    torch.set_num_threads(cores)
    sampling = _compare(lambda: sample_run(run, options), model.network, 1, rounds)
    torch.set_num_threads(1)
    with Workers(cores) as workers:
        coding = _compare(
            lambda: code_test_split(run, engine, limit, workers), engine.ardm.network, cores, rounds
        )
    return f"| `{run.folder.path.name}` | {sampling} | {coding} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdirs", nargs="+")
    parser.add_argument("--limit", type=int, default=16, help="test examples")
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    print("| Run | Calls, s | Sampling, s | Slower by, % | Calls, s | Coding, s | Slower by, % |")
    print("|---|---|---|---|---|---|---|")
    for workdir in args.workdirs:
        with redirect_stderr(io.StringIO()):
            print(_measure(workdir, args.limit, args.rounds), flush=True)


if __name__ == "__main__":
    main()
