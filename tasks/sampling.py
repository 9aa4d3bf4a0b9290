"""What `sample.py` does with a run. Each function returns the files that it wrote."""

from argparse import Namespace
from pathlib import Path

from tasks.ardm.inpainting import continue_text, inpaint_file
from tasks.ardm.media import SUFFIXES, output_path, save_examples
from tasks.ardm.sampling import Generation
from tasks.language.task import LanguageTask
from tasks.run import Run
from utils.errors import UserError
from utils.files import write_text


def _refuse(args: Namespace, what: str, *options: str) -> None:
    for option in options:
        if getattr(args, option) is not None:
            raise UserError(f"--{option.replace('_', '-')} does not apply to {what}. Leave it out.")


def _output(run: Run, args: Namespace, suffix: str) -> Path:
    name = "inpainted" if args.inpaint else "samples" if args.prompt is None else "prompted"
    return output_path(args.out, run.folder.samples(run.step) / f"{name}-{args.seed}", suffix)


def _sample_ardm(run: Run, args: Namespace) -> list[Path]:
    task = run.ardm
    _refuse(args, "an ARDM", "top_k", "max_tokens")
    generation = Generation(
        task.model,
        task.tracker.components(),
        args.budget,
        args.seed,
        1.0 if args.temperature is None else args.temperature,
        1.0 if args.spread is None else args.spread,
        confident_first=bool(args.confident_first),
        show_progress=True,
    )
    out = _output(run, args, SUFFIXES[task.space.kind])
    if args.inpaint:
        return inpaint_file(generation, args.inpaint, args.mask, args.num or 1, out)
    if args.prompt is not None:
        return continue_text(generation, args.prompt, args.num or 1, out)
    return save_examples(generation.sample(args.num or 16), task.space, out)


def _sample_language(run: Run, task: LanguageTask, args: Namespace) -> list[Path]:
    _refuse(args, "a language model", "budget", "spread", "confident_first", "inpaint")
    given = {key: getattr(args, key) for key in ("temperature", "top_k", "max_tokens")}
    writer = task.writer(task.model, **{k: v for k, v in given.items() if v is not None})
    prompts = task.config.sampling.prompts if args.prompt is None else [args.prompt]
    out = _output(run, args, ".txt")
    texts = (text for prompt in prompts for text in writer.write(prompt, args.num or 1, args.seed))
    write_text(out, "\n\n".join(texts) + "\n")
    return [out]


def sample_run(run: Run, args: Namespace) -> list[Path]:
    if isinstance(run.task, LanguageTask):
        return _sample_language(run, run.task, args)
    return _sample_ardm(run, args)
