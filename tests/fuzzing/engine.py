"""Coverage-guided fuzzing: `python -m tests.fuzzing.engine TARGET FOLDER [libFuzzer's flags]`.

An input that raises, takes 10 s or needs over 1.5 GB ends the run, and is saved in FOLDER.
"""

import importlib
import os
import resource
import sys
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import atheris

# Not the modules with compiled code, since numba cannot read instrumented functions.
PARSERS = [
    *(f"utils.coding.{name}" for name in ("container", "layout", "standard", "varints")),
    *(f"utils.formats.{name}" for name in ("content", "png", "rasters", "text", "wav")),
    *(f"models.codec.{name}" for name in ("packing", "unpacking", "grid.alphabets", "grid.engine")),
    "data.listops.files",
]


def main(name, folder, *flags):
    from tests.fuzzing.targets import TARGETS, seeds

    for module in map(importlib.import_module, PARSERS):
        members = [*vars(module).values()]
        members += [m for c in members if isinstance(c, type) for m in vars(c).values()]
        for member in members:
            function = getattr(member, "__func__", getattr(member, "fget", member))
            if getattr(getattr(function, "__code__", None), "co_filename", "") == module.__file__:
                atheris.instrument_func(function)
    (corpus := Path(folder, "corpus")).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds(name)):
        TARGETS[name](seed)  # Compiling is no hang.
        (corpus / f"seed-{number}").write_bytes(seed)
    resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20, 1500 << 20))
    limits = ["-timeout=10", "-rss_limit_mb=1500", "-max_len=2048", "-print_final_stats=1"]
    atheris.Setup(
        [name, str(corpus), f"-artifact_prefix={folder}/", *limits, *flags], TARGETS[name]
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
