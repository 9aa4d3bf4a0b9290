"""Evaluate a trained run: an ARDM's bound, a classifier's accuracy, and so on.

python evaluate.py --workdir runs/demo
python evaluate.py --workdir runs/demo --extensive          policies, charts and samples too
python evaluate.py --workdir runs/demo --watch              beside a live run
python evaluate.py --workdir runs/my_classes --data FOLDER  predict the classes of new pictures
"""

from collections.abc import Sequence

from utils.cli import Parser, launch, limit, path, positive
from utils.console import counted, print_json, say
from utils.errors import UserError


def build_parser() -> Parser:
    parser = Parser(__doc__)
    parser.add_run_options()
    data = parser.add_mutually_exclusive_group()
    data.add_argument(
        "--split",
        choices=("train", "validation", "test"),
        help="default: test, or validation with --watch",
    )
    data.add_argument("--data", type=path, metavar="PATH", help="evaluate on all of other data")
    parser.add_argument("--limit", type=limit, metavar="N|all", help="examples (default: all)")
    parser.add_argument(
        "--budget", type=positive, metavar="B", help="the bound for B network calls per stage"
    )
    parser.add_argument(
        "--extensive", action="store_true", help="also compare policies and draw samples"
    )
    parser.add_argument("--diagnose", action="store_true", help="also draw norms and curvature")
    add = parser.add_argument_group("classifiers").add_argument
    add("--passes", type=positive, metavar="E", help="average this many passes over the data")
    add("--ensemble", nargs="+", default=(), metavar="best|STEP", help="join these checkpoints too")
    add("--predictions", type=path, metavar="DIR", help="default: the run's predictions/")
    parser.add_watch_options()
    parser.add_argument("--json", action="store_true", help="print one object per checkpoint")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().read(argv)
    if args.data and (args.watch or args.diagnose):
        raise UserError("--watch and --diagnose use the run's own data. Leave out --data.")

    from tasks.evaluation import evaluate_run, record_watched
    from tasks.reports import Request
    from tasks.run import RunChoice

    choice = RunChoice(args.workdir, args.checkpoint, not args.no_ema, args.device)
    split = "all" if args.data else args.split or ("validation" if args.watch else "test")
    request = Request(
        split, args.limit, choice.ema, args.data, args.budget, args.extensive,
        args.passes, tuple(args.ensemble), args.predictions, args.diagnose,
    )  # fmt: skip
    for run in choice.watch(args.interval, f"evaluate_{split}") if args.watch else [choice.open()]:
        report = evaluate_run(run, request)
        if args.watch:
            record_watched(run, split, report)
        if args.json:
            facts = {"step": run.step, "split": split, "examples": report.examples}
            print_json(facts | report.figures)
        else:
            print(f"Step {run.step}, {args.data or split}, {counted(report.examples, 'example')}")
            for name, value in report.figures.items():
                error = report.figures.get(f"{name}_stderr")
                if not name.endswith("_stderr"):
                    shown = f"  {name:26}{value:.4f}" + (f" +- {error:.4f}" if error else "")
                    print(shown, flush=True)
        for folder in dict.fromkeys(file.parent for file in report.files):
            say(f"Wrote to {folder}")
    return 0


if __name__ == "__main__":
    launch(main)
