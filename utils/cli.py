"""What the four scripts share: argument types, run options and error reporting."""

import argparse
import io
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from utils.console import say
from utils.errors import ArdmError, UserError, explain
from utils.plugins import load_plugin


class Parser(argparse.ArgumentParser):
    """Reports a wrong argument in one line, like every other mistake."""

    def __init__(self, description: str | None, plugins: bool = True) -> None:
        super().__init__(
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,  # A later flag must not make today's command ambiguous.
        )
        self.set_defaults(plugin=[])
        if not plugins:
            return
        self.add_argument(
            "--plugin",
            type=path,
            action="append",
            default=[],
            metavar="FILE.py",
            help="run this file first, to register your own networks, data sources or objectives",
        )

    def read(self, argv: Sequence[str] | None) -> argparse.Namespace:
        """Parse the arguments, and load the plugins that they name."""
        args = self.parse_intermixed_args(argv)
        for plugin in args.plugin:
            load_plugin(plugin)
        return args

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See {self.prog} --help.")

    def add_run_options(self) -> None:
        self.add_argument(
            "--workdir",
            nargs="?",
            const="",
            metavar="DIR",
            help="run folder; a bare --workdir means the newest run under runs/",
        )
        self.add_argument(
            "--checkpoint", metavar="best|STEP", help="checkpoint to use (default: the newest)"
        )
        self.add_argument("--no-ema", action="store_true", help="use the live weights")
        self.add_argument("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps")

    def add_watch_options(self) -> None:
        self.add_argument(
            "--watch", action="store_true", help="handle each new checkpoint, until the last step"
        )
        self.add_argument(
            "--interval",
            type=non_negative,
            default=10.0,
            metavar="SECONDS",
            help="how often --watch looks (default: 10)",
        )


def path(text: str) -> Path:
    return Path(text).expanduser()


def natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, got {text!r}")
    return int(text)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, got {text!r}")
    return int(text)


def limit(text: str) -> int:
    """A number of examples, or `all`."""
    return sys.maxsize if text == "all" else positive(text)


def non_negative(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"expected a finite number of at least 0, got {text!r}")
    return value


def launch(main: Callable[[], int]) -> NoReturn:
    """Run a script's `main` and turn expected failures into a line and a status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may not fit the locale.
    try:
        status = main()
    except ArdmError as error:
        say(f"error: {error}")
        status = error.status
    except OSError as error:
        say(f"error: {explain(error)}")
        mistakes = (FileNotFoundError, FileExistsError, PermissionError)
        status = 2 if isinstance(error, (*mistakes, IsADirectoryError, NotADirectoryError)) else 1
    except KeyboardInterrupt:
        say("Interrupted.")
        status = 130
    sys.exit(status)
