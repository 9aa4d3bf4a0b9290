"""`evaluate.py --diagnose`: the diagnostics on a finished run, as pictures."""

from collections.abc import Iterator
from pathlib import Path

from tasks.reports import Report
from tasks.run import Run
from utils.console import say
from utils.diagnostics.curvature import Record
from utils.diagnostics.debugger import DebuggerLog, stack
from utils.diagnostics.lanczos import ritz_pairs
from utils.diagnostics.settings import CurvatureConfig, DebuggerConfig
from utils.diagnostics.suite import Probe
from utils.errors import DamageError
from utils.plots.diagnostics import draw_norms, draw_sharpness, draw_slices, draw_spectrum
from utils.training.checkpoints import Checkpoint, read_checkpoint
from utils.training.distributed import World
from utils.training.knobs import NAMES
from utils.training.records import ArrayLog
from utils.training.state import TrainingState
from utils.training.update import Updater

# For a run that had no curvature settings: about as costly as 500 training steps.
_QUICK = CurvatureConfig(num_batches=2, num_lanczos_steps=20, num_eigens=2, num_eval_draws=0)
_STEPS_FOR_SHARPNESS = 10  # The largest eigenvalue is the first to converge.


def _earlier(run: Run, known: set[int]) -> Iterator[Checkpoint]:
    """The kept checkpoints before the chosen one, at steps that are not `known` yet."""
    paths = run.folder.kept()
    for step in sorted(paths.keys() - known):
        if step < run.step and (step or not run.task.makes_its_data):
            try:
                yield read_checkpoint(paths[step])
            except (DamageError, FileNotFoundError):
                continue  # A live run prunes.


def diagnose(run: Run) -> Report:
    """On the live weights, which are the ones that the optimiser moves."""
    task, config, folder = run.task, run.config, run.folder.diagnostics
    device = next(task.model.requires_grad_(True).parameters()).device
    updater = Updater(task, config, device, World())
    state = TrainingState(task, config, updater.optimizer, run.step)
    probe = Probe(task, config, updater.optimizer, updater.micro_batch_size)
    debugger = config.diagnostics.debugger or DebuggerConfig()
    curvature = config.diagnostics.curvature or _QUICK
    full = curvature.model_copy(update={"eval_hessian": True, "compute_interps": True})
    steps = min(_STEPS_FOR_SHARPNESS, curvature.num_lanczos_steps)
    brief = CurvatureConfig(
        num_batches=curvature.num_batches, num_lanczos_steps=steps, num_eigens=0, num_eval_draws=0,
        eval_hess_grad_overlap=False,
    )  # fmt: skip
    probe.require_memory(full)
    norms = {
        int(record["step"]): record for record in DebuggerLog(folder / "debugger", run.step).records
    }
    logged = (r for r in ArrayLog(folder / curvature.name).read() if r["step"] <= run.step)
    sharpness = {r["step"]: r["max_eig_hess"] for r in logged if "max_eig_hess" in r}

    def measure(checkpoint: Checkpoint, settings: CurvatureConfig) -> Record:
        state.restore(checkpoint, run.folder.path)
        recorded = {name: state.history.get("train", f"training/{name}") for name in NAMES}
        updater.knobs.set({name: series[-1][1] for name, series in recorded.items() if series})
        say(f"Diagnosing step {state.step}.")
        norms[state.step] = probe.norms(debugger, state.step)
        record = probe.curvature(settings, state.step)
        sharpness[state.step] = record["max_eig_hess"]
        return record

    for checkpoint in _earlier(run, norms.keys() & sharpness.keys()):
        measure(checkpoint, brief)
    record = measure(run.checkpoint, full)
    out = folder / f"step-{run.step:08d}"
    files: list[Path] = [
        out / f"{name}.png" for name in ("norms", "spectrum", "sharpness", "slices")
    ]
    ArrayLog(out / "record").replace([record | norms[run.step]])
    draw_norms(sorted(norms), stack([norms[step] for step in sorted(norms)]), files[0])
    draw_spectrum(record, curvature.sigma, files[1])
    draw_sharpness(dict(sorted(sharpness.items())), files[2])
    draw_slices(record, curvature.num_eigens, files[3])
    figures = {
        "max_eig": record["max_eig_hess"],
        "min_eig": float(ritz_pairs(record["tridiag_hess"])[0][0]),
        "gradient_norm": sum(norms[run.step]["grad_norms_sql2"].values()) ** 0.5,
    }
    return Report(0, figures, files)
