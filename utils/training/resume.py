"""Where a run starts from, and which changes it may take on the way."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from utils.config import flatten
from utils.console import warn
from utils.errors import DamageError, UserError
from utils.training.checkpoints import Checkpoint, read_checkpoint
from utils.training.run_folder import RunFolder
from utils.training.settings import RunConfig
from utils.training.weights import read_weights

# These say where and how verbosely a run executes, not what it learns. The run's length is
# compared in steps, and the data by its fingerprint, so it may move.
_FREE_KEYS = {"device", "compile", "data.workers"} | {
    f"{section}.{key}"
    for section, keys in {
        "data": "root download",
        "target": "root download",
        "extra": "root download",
        "tuned": "data.root target.root extra.root",
        "evaluation": "samples extensive full_sampler_steps predictions batch_size",
        "sampling": "prompts temperature top_k max_tokens",
        "tokenizer": "vocab_path",
        "schedule": "policy",
        "train": "steps epochs micro_batch_size max_skipped log_every sample_every eval_every "
        "eval_train eval_live checkpoint_every checkpoint_seconds keep_checkpoints "
        "init_checkpoint save restore summaries export profile_at cpu_alternative",
    }.items()
    for key in keys.split()
}
_BEST_KEYS = ("train.best_metric", "train.best_mode", "train.eval_examples")


def _changes(old: dict[str, Any], new: dict[str, Any]) -> dict[str, str]:
    old, new = (
        {k: v for k, v in s.items() if not k.startswith("diagnostics.")} for s in (old, new)
    )
    # A key on one side only came with a later release, or with a choice that is itself listed.
    shared = sorted((old.keys() & new.keys()) - _FREE_KEYS)
    changes = {key: f"{key}: {old[key]} -> {new[key]}" for key in shared if old[key] != new[key]}
    for one, other, change in ((old, new, "off -> on"), (new, old, "on -> off")):
        sections = {key.rpartition(".")[0] for key in other.keys() - _FREE_KEYS}
        changes |= {key: f"{key}: {change}" for key in sorted(one.keys() & sections)}
    return changes


def _adopt_later_best(folder: RunFolder, stored: Checkpoint) -> None:
    """After a kill, `best` may be newer than `latest`, and must not give way to a worse one."""
    if folder.best.steps()[-1:] > [stored["step"]]:
        with suppress(DamageError):
            best = folder.best.newest()
            if best and not _changes(flatten(best["config"]), flatten(stored["config"])):
                stored["progress"]["best"] = best["progress"]["best"]


def own_checkpoint(
    folder: RunFolder, config: RunConfig, current: Checkpoint, allow_changes: bool
) -> Checkpoint | None:
    """The run's newest readable checkpoint, if it agrees with the `current` state's settings."""
    stored = folder.latest.newest() if config.train.restore else None
    if stored is None:
        if folder.latest.steps() or folder.has_trained():
            why = "no checkpoint" if config.train.restore else "train.restore is off"
            raise UserError(
                f"{folder.path} holds an earlier run, but {why}, and training never starts "
                "afresh over a run's files. Choose another --workdir."
            )
        return None
    changes = _changes(flatten(stored["config"]), flatten(current["config"]))
    if data := _changes(flatten(stored["data"]), flatten(current["data"])):
        roots = [", ".join(s["config"]["data"].get("root", ())) for s in (stored, current)]
        moved = ["data.root: {} -> {}".format(*roots)] * (roots[0] != roots[1])
        counts = [f"data {line}" for key, line in data.items() if "fingerprint" not in key]
        changes["data"] = "; ".join(moved or counts or ["data fingerprint"])
    before, now = stored["progress"]["total_steps"], current["progress"]["total_steps"]
    if now < before:
        changes["steps"] = f"train.steps: {before} -> {now}"
    intervals = [state["config"]["train"]["eval_every"] for state in (stored, current)]
    if config.schedule.policy and intervals[0] != intervals[1]:  # The policy acts at each.
        changes["eval_every"] = "train.eval_every: {} -> {}".format(*intervals)
    if stored["progress"]["best"] is None:  # Nothing has been chosen by these yet.
        changes = {k: v for k, v in changes.items() if k not in _BEST_KEYS[:2]}
    if changes and folder.latest.steps() == [0] and not folder.has_trained():
        return None  # A launch that failed before its first step has nothing to lose.
    _adopt_later_best(folder, stored)
    if changes:
        listed = "; ".join(changes.values())
        if not allow_changes:
            raise UserError(
                f"{folder.path} was trained with other settings or data ({listed}). "
                "Choose another --workdir, or pass --allow-changes to go on regardless."
            )
        warn(f"Resuming with changes: {listed}.")
        if changes.keys() & _BEST_KEYS:
            stored["progress"]["best"] = None
    return stored


def initial_checkpoint(path: Path, fresh: Checkpoint) -> Checkpoint:
    """A checkpoint brings its step and optimiser; a flat export only its weights."""
    if not path.is_file():
        raise UserError(f"train.init_checkpoint {path} is not a file. Check the path.")
    if path.suffix in (".safetensors", ".npz"):
        return fresh | {"model": read_weights(path), "average": None}
    checkpoint = read_checkpoint(path)
    if checkpoint["step"] >= fresh["progress"]["total_steps"]:
        raise UserError(
            f"train.init_checkpoint {path} is at step {checkpoint['step']}, so there is nothing "
            "left to train. Raise train.steps, or start from that run's weights.safetensors."
        )
    return checkpoint | {"progress": fresh["progress"]}  # The other run's results are not ours.
