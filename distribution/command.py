"""Autoregressive diffusion models, and a lossless compressor made from them.

  ardm train --config configs/demo.yaml     train a model, or resume
  ardm evaluate --workdir runs/demo         score it
  ardm sample --workdir runs/demo           draw samples, or inpaint
  ardm compress photo.png                   compress files; -d restores them
  ardm listops generate FOLDER              make the ListOps data set
  ardm configs [NAME]                       list the bundled configs, or print one

Each command has its own --help.
"""

import sys
from collections.abc import Callable
from importlib import metadata

from compress import main as compress
from data.listops.__main__ import main as listops
from evaluate import main as evaluate
from sample import main as sample
from train import main as train
from utils.bundled import CONFIGS, find_bundled
from utils.cli import launch
from utils.errors import UserError, suggestion


def _configs() -> int:
    if sys.argv[1:2] in ([], ["-h"], ["--help"]):
        print(*sorted(f"configs/{file.name}" for file in CONFIGS.glob("*.yaml")), sep="\n")
    else:
        print(find_bundled(sys.argv[1]).read_text(encoding="utf-8"), end="")
    return 0


_COMMANDS: dict[str, Callable[[], int]] = {
    "train": train,
    "evaluate": evaluate,
    "sample": sample,
    "compress": compress,
    "listops": listops,
    "configs": _configs,
}


def _dispatch() -> int:
    name = sys.argv[1] if sys.argv[1:] else "--help"
    if name in ("-h", "--help", "--version"):
        print(f"ardm {metadata.version('ardm')}" if name == "--version" else __doc__)
        return 0
    if name not in _COMMANDS:
        raise UserError(f"There is no command {name!r:.40}. {suggestion(name, list(_COMMANDS))}")
    sys.argv[:2] = [f"ardm {name}"]
    return _COMMANDS[name]()


def main() -> None:
    launch(_dispatch)


if __name__ == "__main__":
    main()
