"""Make the ListOps data set, or convert it.

  python -m data.listops generate FOLDER    writes basic_{train,val,test}.tsv
  python -m data.listops generate FOLDER min_length=20 max_length=100 train=5000
  python -m data.listops export FOLDER      writes listops.{train,dev,test}.pickle from those

The other settings are max_depth, max_arguments, validation, test and seed.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from utils.cli import Parser, launch, path
from utils.console import counted, printable, progress
from utils.errors import UserError


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(__doc__, plugins=False)
    parser.add_argument("action", choices=("generate", "export"))
    parser.add_argument("folder", type=path, metavar="FOLDER")
    parser.add_argument("settings", nargs="*", metavar="key=value")
    parser.add_argument("--out", type=path, metavar="DIR", help="where to write (default: FOLDER)")
    parser.add_argument("--force", action="store_true", help="replace existing files")
    args = parser.read(argv)
    generating = args.action == "generate"
    if args.settings and not generating:
        raise UserError(f"{args.settings[0]} is a setting of generate. Leave it out.")

    from data.listops import files
    from data.listops.expressions import Expression, GeneratorConfig, generate
    from utils.config import apply_overrides, validate

    names = files.TSV_NAMES if generating else files.PICKLE_NAMES
    outputs: dict[str, Path] = {s: (args.out or args.folder) / name for s, name in names.items()}
    if not args.force and (taken := [output for output in outputs.values() if output.exists()]):
        raise UserError(f"{taken[0]} exists. Pass --force to replace it.")
    splits: dict[str, list[Expression]] = {split: [] for split in names}
    if generating:
        settings: dict[str, Any] = {}
        apply_overrides(settings, args.settings)
        config = validate(GeneratorConfig, settings)
        with progress(config.train + config.validation + config.test, "drawing", "example") as bar:
            for split, expression in generate(config):
                splits[split].append(expression)
                bar.update()
    else:
        splits = {s: list(files.read_tsv(args.folder / n)) for s, n in files.TSV_NAMES.items()}
    for split, output in outputs.items():
        (files.write_tsv if generating else files.export)(output, splits[split])
        print(printable(f"{output}: {counted(len(splits[split]), 'example')}"))
    return 0


if __name__ == "__main__":
    launch(main)
