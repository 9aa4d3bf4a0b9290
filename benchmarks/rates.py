"""The integer engine's arithmetic as a share of the machine's rate of matrix products.

  python -m benchmarks.rates PHOTO.png SOUND.wav

Both use one thread. Only the network's multiplications count, forwards and backwards, while the
time is that of all encoding: features, mixtures, Adam and rANS too.
"""

import argparse
import time
from pathlib import Path

import imagecodecs
import numpy as np
import soundfile
import torch

from models.codec.grid.engine import GridEngine
from models.codec.model_file import ModelFile
from models.pretrained.catalogue import LEVEL_NAMES, shipped_for
from utils.coding.layout import Layout


def product_rate(device: torch.device, dtype: torch.dtype) -> float:
    """Operations a second, two to a multiplication, in the best of 20 large products."""
    side, seconds = 8192 if device.type == "cuda" else 1536, []
    matrix = torch.randn(side, side, device=device, dtype=dtype)
    for _ in range(20):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return 2 * side**3 / min(seconds)


def _operations_per_value(engine: GridEngine) -> float:
    (matrices, _), pace = engine.model.window_weights(), engine.pace
    forward, width = sum(matrix[0].size for matrix in matrices), matrices[0].shape[2]
    backward = forward + sum(width * matrix.shape[2] for matrix in matrices[1:])
    return float(2 * (1 + pace.rehearsals) * (forward + (pace.rate > 0) * backward / pace.every))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("sound", type=Path)
    args = parser.parse_args()
    pixels = imagecodecs.png_decode(args.photo.read_bytes()).astype(np.int32)
    samples = soundfile.read(args.sound, dtype="int16", always_2d=True)[0][:, None] + np.int32(
        32768
    )
    torch.set_num_threads(1)
    peak = product_rate(torch.device("cpu"), torch.float32)
    print(f"torch multiplies float32 matrices at {peak / 1e9:.0f} GFLOP/s.")
    print("| Model | Operations a value | ns a value | Share of that rate, % |\n|---|---|---|---|")
    jobs = [("image", level, pixels) for level in LEVEL_NAMES] + [("audio", "default", samples)]
    for kind, level, values in jobs:
        engine = GridEngine(ModelFile.read(shipped_for(kind, level)), LEVEL_NAMES.index(level))
        layout = Layout(kind == "audio", values.shape[1], values.shape[2], 1 + (kind == "audio"))
        engine.encode([values[:8]], layout)
        start = time.perf_counter()
        engine.encode([values], layout)
        seconds, count = (time.perf_counter() - start) / values.size, _operations_per_value(engine)
        cells = f"{count:,.0f} | {seconds * 1e9:,.0f} | {100 * count / seconds / peak:.0f}"
        print(f"| {kind}, `{level}` | {cells} |")


if __name__ == "__main__":
    main()
