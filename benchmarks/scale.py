"""Time and peak memory as a job grows tenfold: a picture, a recording, a data set and a run.

  python -m benchmarks.scale PHOTO.png SOUND.wav

The inputs are these files repeated under fresh noise, so that no codec can copy. Needs GNU time.
"""

import argparse
import filecmp
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import soundfile

ROOT = Path(__file__).parents[1]
_TINY_RUN = (
    "model.network={name: unet, widths: [8], blocks: [0], attention: false, output_kernel: 1}",
    "loss.units=8",
    "train.batch_size=2",
    "train.eval_examples=16",
    "train.eval_every=200",
    "train.checkpoint_every=200",
)
RNG = np.random.default_rng(0)


def _pictures(source: Path, folder: Path) -> Iterator[tuple[str, Path]]:
    pixels = imagecodecs.png_decode(source.read_bytes())
    for height, width in ((1200, 2000), (4000, 6000)):
        extra = [(0, height), (0, width), (0, 0)]
        large = np.pad(pixels, extra, "symmetric")[:height, :width].clip(0, 254)
        large += RNG.integers(2, size=large.shape, dtype=np.uint8)
        (folder / "in.png").write_bytes(imagecodecs.png_encode(large, level=1))
        yield f"{height * width / 1e6:g} megapixels", folder / "in.png"


def _sounds(source: Path, folder: Path) -> Iterator[tuple[str, Path]]:
    sound, rate = soundfile.read(source, dtype="int16", always_2d=True)
    for minutes in (6, 60):
        with soundfile.SoundFile(folder / "in.wav", "w", rate, sound.shape[1], "PCM_16") as file:
            while (left := minutes * 60 * rate - file.frames) > 0:
                piece = sound[:left].clip(-32768, 32766)
                file.write(piece + RNG.integers(2, size=piece.shape, dtype=np.int16))
        yield f"{minutes} minutes, {rate} Hz, {sound.shape[1]} channels", folder / "in.wav"


def _run(script: str, *arguments: object) -> str:
    command = ["time", "-f", "%e %M", sys.executable, ROOT / script, *arguments]
    report = subprocess.run([*map(str, command)], capture_output=True, text=True, check=True).stderr
    seconds, kilobytes = report.split()[-2:]
    return f"{float(seconds):.1f} s, {int(kilobytes) // 1024} MB"


def _same(original: Path, restored: Path) -> bool:
    if original.suffix == ".wav":
        return filecmp.cmp(original, restored, shallow=False)
    before, after = (imagecodecs.png_decode(path.read_bytes()) for path in (original, restored))
    return np.array_equal(before, after)


def _train(folder: Path, examples: int, steps: int) -> str:
    """A tiny network, so that the trainer's own costs show."""
    np.save(folder / "data.npy", RNG.integers(256, size=(examples, 16, 16, 3), dtype=np.uint8))
    job = ("--config", ROOT / "configs/arrays.yaml", "--workdir", folder / f"{examples}-{steps}")
    return _run(
        "train.py", *job, f"data.root={folder}/data.npy", f"train.steps={steps}", *_TINY_RUN
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", type=Path, help="an RGB PNG, or a 16-bit WAV")
    parser.add_argument("--level", default="default")
    args = parser.parse_args()
    print("| Input | Compress | Restore |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for source in args.sources:
            for label, path in (_sounds if source.suffix == ".wav" else _pictures)(source, folder):
                packed, compress = folder / "packed", partial(_run, "compress.py", "--force")
                packing = compress(path, "-o", packed, "--level", args.level)
                unpacking = compress("-d", packed, "-o", folder / "back")
                if not _same(path, folder / "back"):
                    raise SystemExit(f"{label} did not come back.")
                print(f"| {label} | {packing} | {unpacking} |", flush=True)
        print("\n| Images | Steps | Train |\n|---|---|---|")
        for examples, steps in ((50_000, 1000), (500_000, 1000), (50_000, 10_000)):
            print(f"| {examples:,} | {steps:,} | {_train(folder, examples, steps)} |", flush=True)


if __name__ == "__main__":
    main()
