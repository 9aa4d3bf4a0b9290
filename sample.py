"""Draw samples from a trained run, or fill in part of a picture, a recording or a text.

python sample.py --workdir runs/demo --num 64
python sample.py --workdir runs/demo --inpaint digit.png --mask mask.png   white means fill
python sample.py --workdir runs/sc09_small --inpaint word.wav --mask 0.4-0.5
python sample.py --workdir runs/text_small --prompt "the ___ of the world"
"""

from collections.abc import Sequence

from utils.cli import Parser, launch, natural, non_negative, path, positive
from utils.console import printable, say
from utils.errors import UserError

MAX_SAMPLES = 100_000


def build_parser() -> Parser:
    parser = Parser(__doc__)
    parser.add_run_options()
    add = parser.add_argument
    add("--num", type=positive, metavar="N", help="how many (default: 16, or 1 when filling in)")
    add("--budget", type=positive, metavar="B", help="network calls per stage (default: 50)")
    add("--seed", type=natural, default=0, metavar="S")
    add("--temperature", type=non_negative, default=1.0, metavar="T", help="below 1 is tamer")
    add(
        "--spread",
        type=non_negative,
        default=1.0,
        metavar="S",
        help="below 1 draws nearer the median",
    )
    add("--confident-first", action="store_true", help="reveal the surest units first")
    add("--out", type=path, metavar="PATH", help="file or folder (default: in the run's samples/)")
    given = parser.add_mutually_exclusive_group()
    given.add_argument("--inpaint", type=path, metavar="FILE", help="the example to fill in")
    given.add_argument("--prompt", metavar="TEXT", help="a text to continue, or with _ to fill")
    add("--mask", metavar="FILE|RANGE", help="a picture, or seconds as in 1.5-2.0")
    parser.add_watch_options()
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().read(argv)
    if args.mask and not args.inpaint:
        raise UserError("--mask needs an example to fill. Pass --inpaint FILE.")
    if args.watch and args.out:
        raise UserError("--watch writes under the run's samples/. Leave out --out.")
    count = args.num or (1 if args.inpaint or args.prompt is not None else 16)
    if count > MAX_SAMPLES:
        raise UserError(f"--num is at most {MAX_SAMPLES:,}. Run again with other seeds for more.")

    from tasks.ardm.inpainting import continue_text, inpaint_file
    from tasks.ardm.media import output_path, save_examples
    from tasks.ardm.sampling import Generation
    from tasks.evaluation import show
    from tasks.run import RunChoice

    choice = RunChoice(args.workdir, args.checkpoint, not args.no_ema, args.device)
    for run in choice.watch(args.interval, "sample") if args.watch else [choice.open()]:
        task = run.ardm
        generation = Generation(
            task.model,
            task.tracker.components(),
            args.budget,
            args.seed,
            args.temperature,
            args.spread,
            confident_first=args.confident_first,
            show_progress=True,
        )
        name = "inpainted" if args.inpaint else "samples" if args.prompt is None else "prompted"
        out = output_path(
            args.out, run.folder.samples(run.step) / f"{name}-{args.seed}", task.space
        )
        if args.inpaint:
            files = inpaint_file(generation, args.inpaint, args.mask, count, out)
        elif args.prompt is not None:
            files = continue_text(generation, args.prompt, count, out)
        else:
            files = save_examples(generation.sample(count), task.space, out)
        if args.watch:
            show(run, files, "sample")
        if task.space.kind == "text":
            print(printable(out.read_text(encoding="utf-8").rstrip("\n")), flush=True)
            say(f"Wrote {out}")
        else:
            print(*files, sep="\n", flush=True)
    return 0


if __name__ == "__main__":
    launch(main)
