"""What `compress.py` does in each of its forms. Only a run's own models need torch."""

import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from models.codec.engines import Engines
from models.codec.files import FileCoder
from models.codec.info import describe_archive
from models.codec.jobs import Summary, mirrored_folders, run_job
from models.codec.model_file import ModelFile
from models.codec.packing import Packer
from models.codec.plan import make_plan
from models.codec.workers import Workers, usable_cores
from utils.console import counted, print_json, printable, say, warn
from utils.errors import UserError
from utils.jit import announcing_compilation

if TYPE_CHECKING:
    from tasks.run import Run


def _open_run(args: Namespace) -> "Run":
    from tasks.run import RunChoice

    return RunChoice(args.workdir, args.checkpoint, not args.no_ema, args.device).open()


def _freeze(run: "Run", args: Namespace) -> ModelFile:
    from tasks.ardm.freezing import freeze

    return freeze(run, args.level, args.budget)


def _share_cores(workers: Workers) -> None:
    """Whole tiles in parallel are quicker than torch's threads within one small call."""
    threads = max(1, usable_cores() // workers.jobs)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(min(threads, torch.get_num_threads()))
    else:  # It loads if a file turns out to need it.
        os.environ.setdefault("OMP_NUM_THREADS", str(threads))


def code_test_split(args: Namespace) -> int:
    from tasks.ardm import compression

    run = _open_run(args)
    engine = Engines(_freeze(run, args), args.level, args.budget, args.device).own_engine()
    assert engine is not None
    on_cpu = next(run.task.model.parameters()).device.type == "cpu"
    with Workers(args.jobs or (None if on_cpu else 1)) as workers:
        _share_cores(workers)
        report = compression.code_test_split(run, engine, args.limit, workers)
    if args.json:
        print_json(report)
    else:
        print(printable(compression.describe(report)))
    return 0


def _engines(args: Namespace, encoding: bool) -> Engines:
    own, folders = ModelFile.read(args.model) if args.model else None, []
    if args.workdir is not None and encoding:
        own = _freeze(_open_run(args), args)
    elif args.workdir is not None:
        from utils.training.run_folder import RunFolder

        folders.append(RunFolder.find(args.workdir).codec)
    engines = Engines(own, args.level, args.budget, args.device, folders)
    if encoding:
        engines.own_engine()  # A wrong budget is one error, not one per file.
    return engines


def code_files(args: Namespace) -> int:
    encoding = not (args.decompress or args.test)
    plan = make_plan(args.paths, args.output, decoding=not encoding, writing=not args.test)
    if not plan.items and not encoding:
        raise UserError(f"There are no .ardm files in {args.paths[0]}. Check the path.")
    if left := plan.left_out:
        why = "inside the output folder" if encoding else "not named *.ardm"
        say(f"Leaving out {counted(len(left), 'file')} {why}, such as {left[0]}.")
    if plan.unfinished and not encoding:
        warn(f"A job in {plan.unfinished[0].parent} did not finish, so files may be missing.")
    engines = _engines(args, encoding)
    with Workers(args.jobs) as workers, announcing_compilation():
        if len(plan.items) > 1:
            _share_cores(workers)
        coder = FileCoder(
            Packer(engines, workers, args.exact), args.force, args.verify, args.salvage
        )
        if args.test:
            verb, summary = "Tested", run_job(plan, coder.test, workers, "testing")
        elif args.decompress:
            with mirrored_folders(plan):
                verb, summary = "Restored", run_job(plan, coder.decompress, workers, "restoring")
        else:
            with mirrored_folders(plan, engines.own):
                summary = run_job(plan, coder.compress, workers, "compressing", 1 + args.verify)
            verb = "Compressed"
    own = engines.own if encoding else None
    if own and (others := sum(result.header.model_id != own.id for result in summary.results)):
        say(
            f"Your model does not fit {counted(others, 'file')}, or did worse there than "
            "another method. --info shows what coded each."
        )
    if args.json:
        facts = summary.to_dict(verified=args.verify or not encoding)
        print_json(facts | {"left_out": list(map(str, plan.left_out))})
    elif summary.results or len(summary.failures) != 1:
        print(printable(summary.describe(verb)))
    return summary.status


def show_info(args: Namespace) -> int:
    engines, summary = _engines(args, encoding=False), Summary()
    found: dict[Path, dict[str, Any]] = {}
    for item in make_plan(args.paths, None, decoding=True, writing=False).items:
        with summary.reporting(item):
            if not item.source.is_file():
                raise UserError("it is not a file")
            found[item.source] = describe_archive(item.source, engines)
    if args.json:
        files = {str(path): facts for path, facts in found.items()}
        print_json({"archives": files, "failed": summary.failures})
    for path, facts in () if args.json else found.items():
        lines = (f"  {name.replace('_', ' '):18}{value}" for name, value in facts.items())
        print(printable(str(path)), *lines, sep="\n")
    return summary.status
