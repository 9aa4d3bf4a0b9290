"""Lossless compression of pictures and sound, with the shipped models or your own.

  python compress.py photo.png                  writes photo.png.ardm
  python compress.py -d photo.png.ardm -o copy.png
  python compress.py FOLDER -o ARCHIVE --verify   run it again to resume
  python compress.py --workdir runs/demo        code the test split, decode it, compare

Every file is accepted. A PNG comes back with the same pixels, mode, bit depth, palette and
metadata, but its bytes may differ, unless you pass --exact. Every other file comes back byte
for byte. Inputs are never deleted.

Exit status: 1 for damaged data or a failed check, 2 for a mistake in the command.
"""

from argparse import Namespace
from collections.abc import Sequence

from models.pretrained.catalogue import LEVEL_NAMES
from utils.cli import Parser, launch, limit, path, positive
from utils.errors import UserError

# The options that make sense in each form, besides those that all take.
_APPLIES = {
    "compressing": "output level budget exact verify force checkpoint no_ema",
    "-d": "output salvage force",
    "--test": "",
    "--info": "",
    "coding the test split": "level budget limit verify checkpoint no_ema",
}


def build_parser() -> Parser:
    parser = Parser(__doc__)
    add = parser.add_argument
    add("paths", nargs="*", type=path, metavar="PATH", help="files, or folders to walk")
    add("-o", "--output", metavar="OUT", help="the output file, or the folder to fill")
    form = parser.add_mutually_exclusive_group().add_argument
    form("-d", "--decompress", action="store_true", help="restore .ardm files")
    form("--test", action="store_true", help="decode and check, writing nothing")
    form("--info", action="store_true", help="show what .ardm files hold")
    effort = parser.add_mutually_exclusive_group().add_argument
    effort("--level", choices=LEVEL_NAMES, help="speed against size, for window networks")
    effort("--budget", type=positive, metavar="B", help="network calls per stage, for the others")
    add("--exact", action="store_true", help="the same bytes even for PNG, at a cost in size")
    add("--verify", action="store_true", help="decode each file before giving it its name")
    add("--salvage", action="store_true", help="with -d: save what is intact as NAME.salvaged.*")
    add("--force", action="store_true", help="replace existing outputs")
    add("--jobs", type=positive, metavar="N", help="threads (default: one per core)")
    add("--model", type=path, metavar="FILE", help="a model file from a run's codec/ folder")
    parser.add_run_options()
    add("--limit", type=limit, metavar="N|all", help="test examples (default: five minutes' worth)")
    add("--json", action="store_true", help="print the result as one JSON object")
    return parser


def _form(args: Namespace) -> str:
    """Which form the command has. An option that it would ignore is an error."""
    chosen = {"-d": args.decompress, "--test": args.test, "--info": args.info}
    form = next((name for name, given in chosen.items() if given), "compressing")
    if args.model and args.workdir is not None:
        raise UserError("--model and --workdir both name a model. Pass one of them.")
    if not args.paths:
        if args.workdir is None or form != "compressing":
            raise UserError("There is nothing to work on. Name files or folders; see --help.")
        form = "coding the test split"
    for option in sorted({word for words in _APPLIES.values() for word in words.split()}):
        flag = f"--{option.replace('_', '-')}"
        if getattr(args, option) and option not in _APPLIES[form].split():
            raise UserError(f"{flag} does not apply to {form}. Leave it out.")
    if (args.checkpoint or args.no_ema) and args.workdir is None:
        raise UserError("--checkpoint and --no-ema choose a run's weights. Pass --workdir DIR.")
    return form


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().read(argv)
    form = _form(args)

    from tasks import compression

    if form == "--info":
        return compression.show_info(args)
    return compression.code_files(args) if args.paths else compression.code_test_split(args)


if __name__ == "__main__":
    launch(main)
