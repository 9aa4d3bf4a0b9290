"""Train a model. Run the same command again to resume.

  python train.py --config configs/demo.yaml
  python train.py --config configs/sc09_small.yaml data.root=FOLDER train.steps=2000
  torchrun --nproc-per-node 2 train.py --config configs/sc09.yaml

Ctrl-C, SIGTERM and SIGQUIT save and exit. SIGUSR1 saves and goes on.
"""

from collections.abc import Sequence
from pathlib import Path

from utils.cli import Parser, launch, path


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(__doc__)
    parser.add_argument("--config", type=path, required=True, metavar="FILE", help="YAML config")
    parser.add_argument(
        "--workdir", type=path, metavar="DIR", help="run folder (default: runs/<config name>)"
    )
    parser.add_argument(
        "--allow-changes", action="store_true", help="resume although settings or data differ"
    )
    parser.add_argument("overrides", nargs="*", metavar="key.sub=value", help="config overrides")
    args = parser.read(argv)

    from tasks.registry import load_config
    from tasks.training import train

    config = load_config(args.config, args.overrides)
    return train(config, args.workdir or Path("runs", args.config.stem), args.allow_changes)


if __name__ == "__main__":
    launch(main)
