"""Draw samples from a trained run, or fill in part of a picture, a recording or a text.

python sample.py --workdir runs/demo --num 64
python sample.py --workdir runs/demo --inpaint digit.png --mask mask.png   white means fill
python sample.py --workdir runs/sc09_small --inpaint word.wav --mask 0.4-0.5
python sample.py --workdir runs/text_small --prompt "the ___ of the world"
python sample.py --workdir runs/lm_small --prompt "The city of" --top-k 40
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
    add(
        "--num",
        type=positive,
        metavar="N",
        help="how many (default: 16, or 1 with a prompt or mask)",
    )
    add("--budget", type=positive, metavar="B", help="network calls per stage (default: 50)")
    add("--seed", type=natural, default=0, metavar="S")
    add("--temperature", type=non_negative, metavar="T", help="below 1 is tamer, 0 is greedy")
    add("--spread", type=non_negative, metavar="S", help="below 1 draws nearer the median")
    add("--confident-first", action="store_true", default=None, help="reveal the surest first")
    add("--top-k", type=natural, metavar="K", help="language models: the likeliest K (0: all)")
    add("--max-tokens", type=positive, metavar="N", help="language models: with the prompt")
    add("--out", type=path, metavar="PATH", help="file or folder (default: in the run's samples/)")
    given = parser.add_mutually_exclusive_group()
    given.add_argument("--inpaint", type=path, metavar="FILE", help="the example to fill in")
    given.add_argument("--prompt", metavar="TEXT", help="a text to continue, or with _ to fill")
    add(
        "--mask",
        metavar="FILE|RANGE",
        help="a picture; a box, LEFT-RIGHT,TOP-BOTTOM; or seconds, 1.5-2.0",
    )
    parser.add_watch_options()
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().read(argv)
    if args.mask and not args.inpaint:
        raise UserError("--mask needs an example to fill. Pass --inpaint FILE.")
    if args.watch and args.out:
        raise UserError("--watch writes under the run's samples/. Leave out --out.")
    if (args.num or 0) > MAX_SAMPLES:
        raise UserError(f"--num is at most {MAX_SAMPLES:,}. Run again with other seeds for more.")

    from tasks.evaluation import show
    from tasks.run import RunChoice
    from tasks.sampling import sample_run

    choice = RunChoice(args.workdir, args.checkpoint, not args.no_ema, args.device)
    for run in choice.watch(args.interval, "sample") if args.watch else [choice.open()]:
        files = sample_run(run, args)
        if args.watch:
            show(run, files, "sample")
        if files[0].suffix.lower() == ".txt":
            print(printable(files[0].read_text(encoding="utf-8").rstrip("\n")), flush=True)
            say(f"Wrote {files[0]}")
        else:
            print(*files, sep="\n", flush=True)
    return 0


if __name__ == "__main__":
    launch(main)
