"""The one training loop. It knows no task by name."""

import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TypeVar

import torch

from utils.console import duration, progress, say
from utils.diagnostics.suite import Probe
from utils.errors import UserError
from utils.training.best import new_best
from utils.training.checkpoints import Checkpoint
from utils.training.distributed import World
from utils.training.evaluation import evaluate
from utils.training.ledger import Ledger
from utils.training.loader import open_batches
from utils.training.resume import initial_checkpoint, own_checkpoint
from utils.training.run_folder import RunFolder
from utils.training.schedules import Steering, build_schedule
from utils.training.settings import RunConfig
from utils.training.signals import Requests, catch_signals
from utils.training.state import TrainingState
from utils.training.task import Batch, Task
from utils.training.timing import Stopwatch
from utils.training.totals import Totals
from utils.training.update import Updater
from utils.training.writer import RunWriter

ANNOUNCED_STEPS = 5
T = TypeVar("T")


def _due(count: int, interval: int) -> bool:
    return interval > 0 and count % interval == 0


def _prefixed(group: str, values: dict[str, float]) -> dict[str, float]:
    return {f"{group}/{name}": value for name, value in values.items()}


class Trainer:
    """Call `reset` to open a run folder, then `run`, then `close`."""

    def __init__(
        self,
        task: Task,
        config: RunConfig,
        device: torch.device,
        world: World = World(),
        steering: Steering | None = None,  # In place of the config's schedule.
        embedded: bool = False,  # Inside another job, which does the talking and takes signals.
    ) -> None:
        self.task, self.config, self.device, self.world = task, config, device, world
        self._steering, self._speaks = steering, world.is_first and not embedded
        self._embedded, settings = embedded, config.train
        self._epoch_steps = task.steps_per_epoch(settings.batch_size)
        self.total_steps = settings.steps or (settings.epochs or 0) * self._epoch_steps
        task.check_length(self.total_steps)
        if settings.evaluates and not task.count("validation"):
            raise UserError("There is no validation data. Add data, or set train.eval_every=0.")
        self.updater = Updater(task, config, device, world)
        self.schedule = build_schedule(config.schedule, config.optimizer.lr, self.total_steps)
        self.state = TrainingState(task, config, self.updater.optimizer, self.total_steps)
        self._fresh, self._configured = self.state.snapshot(), self.updater.knobs.read()
        self.probe = Probe(task, config, self.updater.optimizer, self.updater.micro_batch_size)
        if curvature := config.diagnostics.curvature:
            world.on_first(lambda: self.probe.require_memory(curvature))
        self._ledger = Ledger(task, self.state, settings.max_skipped, self._say)
        self._folder: RunFolder | None = None
        self._writer: RunWriter | None = None  # Only the first process has one.
        self._watch = Stopwatch(0)
        self._half_updated = False

    def reset(
        self, workdir: Path | None, init_checkpoint: Path | None = None, allow_changes: bool = False
    ) -> None:
        """Start from the run's own checkpoint, else `init_checkpoint`, else fresh weights."""
        self.close()
        settings, state = self.config.train, self.state
        if workdir is None and (settings.save or settings.summaries):
            raise UserError("A run without a folder needs train.save and train.summaries off.")
        folder = self._folder = None if workdir is None else RunFolder(workdir)

        def find_own() -> Checkpoint | None:
            if folder is None or not folder.path.exists():
                return None
            folder.acquire()
            return own_checkpoint(folder, self.config, self._fresh, allow_changes)

        own = self.world.on_first(find_own)
        if own and folder:
            state.restore(own, folder.latest.path(own["step"]))
            self._say(f"Resuming at step {state.step} from {folder.latest.path(state.step)}.")
        elif init_checkpoint:
            start = self.world.on_first(lambda: initial_checkpoint(init_checkpoint, self._fresh))
            # Steering starts from this run's own settings, not from the other's last ones.
            state.restore(start | {"history": {}} if self._steering else start, init_checkpoint)
            self._say(f"Starting at step {state.step} from {init_checkpoint}.")
        else:
            state.restore(self._fresh, "this trainer")
        self._half_updated = False
        self._steer()
        # A longer run is saved again at once, or a watcher would take it for finished.
        unchanged = own and own["progress"]["total_steps"] == self.total_steps
        if folder:
            self.world.on_first(lambda: self._open(folder, save=not unchanged))

    def _open(self, folder: RunFolder, save: bool) -> None:
        state = self.state
        folder.acquire()
        folder.record_launch(self.config, state.step, self.world.size)
        folder.latest.set_aside_after(state.step)
        last_step = state.step - (not state.progress.reported or self._awaits_first_evaluation())
        self._writer = RunWriter(folder, self.task, self.config, state, self.probe, last_step)
        if save:
            self._writer.save()

    def _steer(self) -> None:
        if self._steering:
            self.schedule = self._steering(self.state.history, self._configured)
        self.updater.knobs.set(self.schedule(self.state.step))

    def _awaits_first_evaluation(self) -> bool:
        return bool(self._steering) and not self.state.history.modes()

    def _evaluate_before_training(self) -> None:
        """Steering starts from an observation. One batch stands in for the training figures."""
        state, updater = self.state, self.updater
        gradient = updater.gradient(self.task.batches()(state.step, updater.positions), state.step)
        updater.discard()
        self._ledger.note(gradient.figures.read()[0], gradient)
        self._record(self.evaluate())

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None
        if self._folder:
            self._folder.release()

    def run(self, until: int | None = None) -> int:
        """Train up to step `until` or the end. Returns the signal that stopped it, or 0."""
        end = self.total_steps if until is None else min(until, self.total_steps)
        traces = self._folder.logs if self._folder and self.world.is_first else None
        self._watch = Stopwatch(self.state.step, self.config.train.profile_at, traces)
        with nullcontext(Requests()) if self._embedded else catch_signals() as requests:
            try:
                if self._awaits_first_evaluation():
                    self._evaluate_before_training()
                if not self.state.progress.reported:
                    self._report()
                stopped_by = self._train_until(end, requests)
            except BaseException:
                self._save_after_failure()
                raise
            finally:
                self._watch.finish_trace()
            self._write("checkpoint", RunWriter.finish)
        return stopped_by

    def _save_after_failure(self) -> None:
        is_whole = False
        # Several GPUs may be stuck in an exchange with the one that failed, and would never answer.
        if self.world.size == 1 or self.device.type != "cuda":
            with suppress(Exception):  # The device may be what failed.
                self._ledger.settle()
                is_whole = not self._half_updated
        if self._writer:
            self._writer.save_after_failure(is_whole)

    def _train_until(self, end: int, requests: Requests) -> int:
        state, settings, watch = self.state, self.config.train, self._watch
        steps = range(state.step, end)
        source = (self.task.batches(), steps, self.updater.positions, self.config.data.workers)
        with (
            open_batches(*source, self.device) as batches,
            progress(end, "training", "step", initial=state.step, show=self._speaks) as bar,
        ):
            for t in steps:
                with watch.step(t):
                    started = time.perf_counter()
                    with watch.phase("input"):
                        wanted, batch = self.task.begin_step(t, self.world), next(batches)
                    if wanted:
                        self._update(batch)
                    state.step += 1
                    state.progress.reported = self._half_updated = False
                    if t - steps.start < ANNOUNCED_STEPS:
                        self._announce(started, t == steps.start)
                    self._report()
                bar.set_postfix_str(f"loss {self._ledger.loss:.4g}", refresh=False)
                bar.update()
                # One process's signal or clock speaks for all, so they save at the same step.
                unsaved = self._writer.unsaved_seconds if self._writer else 0
                overdue = 0 < settings.checkpoint_seconds < unsaved
                save, requests.save = requests.save or overdue, False
                stopped_by, saving = self.world.largest(requests.stop, int(save))
                if stopped_by:
                    return stopped_by
                if saving or _due(state.step, settings.checkpoint_every):
                    self._write("checkpoint", RunWriter.save)
        return 0

    def _announce(self, started: float, first: bool) -> None:
        self._ledger.settle()
        loss, seconds = self._ledger.loss, time.perf_counter() - started
        left = duration(seconds * (self.total_steps - self.state.step))
        # A quick first step is mostly setting up, and says little about the pace.
        pace = "" if first and seconds < 60 else f", {left} left at this pace"
        self._say(f"Step {self.state.step}: loss {loss:.4g}{pace}.")

    def _update(self, batch: Batch) -> None:
        state, updater = self.state, self.updater
        with self._watch.phase("update"):
            updater.knobs.set(self.schedule(state.step))
            gradient = updater.gradient(batch, state.step)
            finite, self._half_updated = gradient.is_finite, True
            with state.variances.around_update(finite) if state.variances else nullcontext():
                updater.apply(finite)
            if state.average:
                state.average.update(state.step, finite)
        with self._watch.phase("statistics"):
            self._ledger.add(gradient, updater.optimizer.param_groups[0]["lr"])

    def evaluate(self) -> dict[str, float]:
        """Score the averaged weights on validation data. Changes no training state."""
        settings, state = self.config.train, self.state
        jobs = [("", state.evaluated_model, "validation")]
        if settings.eval_live and state.average:
            jobs.append(("live_", self.task.model, "validation"))
        if settings.eval_train:
            jobs.append(("train_", state.evaluated_model, "train"))
        size, limit = self.updater.micro_batch_size, settings.eval_examples
        return {
            prefix + name: value
            for prefix, model, split in jobs
            for name, value in evaluate(
                self.task, model, split, batch_size=size, limit=limit, world=self.world
            ).items()
        }

    def _report(self) -> None:
        """Evaluate, write a row and draw samples, as far as each is due after this update."""
        state, settings = self.state, self.config.train
        t, last = state.step - 1, state.step == self.total_steps
        if settings.eval_every == "epoch":
            evaluating = last or _due(state.step, self._epoch_steps)
        elif self._steering:  # It has had its evaluation at step 0.
            evaluating = last or _due(state.step, settings.eval_every)
        else:
            evaluating = _due(t, settings.eval_every) or (last and settings.evaluates)
        sampling = _due(state.step, settings.sample_every) or (last and settings.sample_every > 0)
        results = best = None
        if evaluating or sampling:
            self._write("checkpoint", RunWriter.save_before_pause)
        if evaluating:
            with self._watch.phase("evaluation"):
                results = self.evaluate()
            best = new_best(results, state.progress.best, settings)
        if results is not None or last or _due(t, settings.log_every):
            self._record(results)
        state.progress.reported = True
        if best is not None:
            state.progress.best = best
            self._write("checkpoint", RunWriter.save_best)
        if sampling:
            self._write("generation", RunWriter.illustrate)

    def _record(self, results: dict[str, float] | None) -> None:
        self._ledger.settle()
        state, step = self.state, self.state.step
        controls = self.schedule(max(0, step - 1))
        training = self.task.summarise_training(state.window.means())
        row = training | controls | {"skipped_steps": state.progress.skipped}
        if results is not None:
            self.updater.knobs.set(controls)
            row |= self._write("evaluation", RunWriter.diagnose) or {}
        if self._writer:
            self._writer.record(row, results, self._watch)
        state.window = Totals()
        if results is None:
            return
        state.progress.evaluation = results
        self.task.mark_evaluation(step)
        lately, state.since_evaluation = state.since_evaluation.means(), Totals()
        learning = _prefixed("metrics", self.task.summarise_training(lately))
        state.history.append_all("train", step, learning | _prefixed("training", controls))
        state.history.append_all("eval", step, _prefixed("metrics", results))
        listed = ", ".join(f"{name} {value:.4g}" for name, value in results.items())
        self._say(f"Step {step}: validation {listed}")
        self._steer()

    def _write(self, phase: str, work: Callable[[RunWriter], T]) -> T | None:
        """In the first process, while the others wait for its result or its failure."""
        self._ledger.settle()
        if self._folder is None:
            return None
        with self._watch.phase(phase):
            return self.world.on_first(lambda: work(self._writer) if self._writer else None)

    def _say(self, message: str) -> None:
        if self._speaks:
            say(message)
