"""Size, time and peak memory of the file compressor beside its peers, in one run.

  python -m benchmarks.peers PICTURES_OR_SOUNDS... [--levels fast default] [--chart out.png]

Every file is coded alone, decoded and compared. Each codec runs in a process of its own, after
a warm-up, with all cores on offer. The audio peers are the `flac` and `wavpack` programs.
"""

import argparse
import io
import multiprocessing
import resource
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import soundfile

import ardm
from models.codec.workers import usable_cores
from models.pretrained.catalogue import LEVEL_NAMES

FLAC = "flac -s -8 -e -p --no-padding --no-seektable -c -"


@dataclass
class Codec:
    encode: Callable[[Any], Any]
    decode: Callable[[bytes], Any]
    takes_pixels: bool = False  # Else it takes and gives whole files, and pays for parsing them.
    is_program: bool = False


@dataclass
class Measurement:
    name: str
    bits: float
    encode_seconds: float
    decode_seconds: float
    peak_mb: float


def pipe(command: str, content: bytes) -> bytes:
    return subprocess.run(command.split(), input=content, capture_output=True, check=True).stdout


def _program(encode: str, decode: str) -> Codec:
    return Codec(partial(pipe, encode), partial(pipe, decode), is_program=True)


def _peers(audio: bool) -> dict[str, Codec]:
    if audio:
        return {
            "FLAC -8 -e -p": _program(FLAC, "flac -s -d -c -"),
            "WavPack -hh -x6": _program("wavpack -q -hh -x6 - -o -", "wvunpack -q - -o -"),
        }
    threads: dict[str, Any] = {"numthreads": usable_cores()}
    webp = partial(imagecodecs.webp_encode, level=90, lossless=True, method=6)
    return {
        "PNG level 9": Codec(
            partial(imagecodecs.png_encode, level=9), imagecodecs.png_decode, True
        ),
        "WebP": Codec(webp, imagecodecs.webp_decode, True),
    } | {
        f"JPEG XL effort {effort}": Codec(
            partial(imagecodecs.jpegxl_encode, lossless=True, effort=effort, **threads),
            partial(imagecodecs.jpegxl_decode, **threads),
            True,
        )
        for effort in (7, 9)
    }


def _samples(content: bytes, audio: bool) -> Any:
    if audio:
        return soundfile.read(io.BytesIO(content), dtype="int32")[0]
    return imagecodecs.png_decode(content)


def _measure(name: str, codec: Codec, files: Sequence[Path], audio: bool) -> Measurement:
    size = values = 0
    encoding = decoding = 0.0
    for number, file in enumerate([min(files, key=lambda f: f.stat().st_size), *files]):
        content = file.read_bytes()
        samples = _samples(content, audio)
        start = time.perf_counter()
        coded = codec.encode(samples if codec.takes_pixels else content)
        middle = time.perf_counter()
        back = codec.decode(coded)
        end = time.perf_counter()
        if not np.array_equal(back if codec.takes_pixels else _samples(back, audio), samples):
            raise SystemExit(f"{name} did not give {file} back.")
        if number:
            size, values = size + len(coded), values + samples.size
            encoding, decoding = encoding + middle - start, decoding + end - middle
    peak = _program_peak(codec, files) if codec.is_program else _own_peak()
    return Measurement(name, 8 * size / values, encoding / len(files), decoding / len(files), peak)


def _own_peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _program_peak(codec: Codec, files: Sequence[Path]) -> float:
    """Through GNU time: a child of this process would inherit its peak."""
    assert isinstance(codec.encode, partial)
    largest = max(files, key=lambda file: file.stat().st_size).read_bytes()
    command = ["time", "-f", "%M", *codec.encode.args[0].split()]
    return (
        int(subprocess.run(command, input=largest, capture_output=True).stderr.split()[-1]) / 1024
    )


def _draw(results: Sequence[Measurement], title: str, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import FormatStrFormatter, NullFormatter

    from utils.plots.saving import save_figure

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.add_subplot()
    for result in results:
        colour = "C3" if result.name.startswith("ardm") else "C0"
        times = (result.decode_seconds, result.encode_seconds)
        axes.plot(times, [result.bits] * 2, color=colour, linewidth=0.6)
        axes.plot(times[0], result.bits, "o", color=colour, markerfacecolor="white")
        axes.plot(times[1], result.bits, "o", color=colour)
        axes.annotate(
            result.name, (max(times), result.bits), (5, 3), textcoords="offset points", fontsize=8
        )
    axes.set_xscale("log")
    axes.margins(x=0.15)
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set(xlabel="seconds a file (filled: encoding, hollow: decoding)", ylabel="bits per sample")
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3)
    save_figure(figure, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="PNG or WAV files, or folders of them")
    parser.add_argument("--levels", nargs="+", choices=LEVEL_NAMES, default=LEVEL_NAMES)
    parser.add_argument("--chart", type=Path, help="draw size against time here")
    args = parser.parse_args()
    found = [
        f for path in args.paths for f in (sorted(path.rglob("*")) if path.is_dir() else [path])
    ]
    files = [file for file in found if file.suffix in (".png", ".wav")]
    if len({file.suffix for file in files}) != 1:
        parser.error("name either PNG files or WAV files")
    audio = files[0].suffix == ".wav"
    codecs = _peers(audio) | {
        f"ardm {level}": Codec(partial(ardm.compress, level=level, exact=False), ardm.decompress)
        for level in args.levels
    }
    print("| Codec | Bits per sample | Encode, s | Decode, s | Peak MB |\n|---|---|---|---|---|")
    results = []
    for name, codec in codecs.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results.append(r := process.submit(_measure, name, codec, files, audio).result())
        times = f"{r.encode_seconds:.3g} | {r.decode_seconds:.3g}"
        print(f"| {name} | {r.bits:.3f} | {times} | {r.peak_mb:.0f} |", flush=True)
    if args.chart:
        _draw(results, f"{files[0].parent.name}, {len(files)} files", args.chart)


if __name__ == "__main__":
    main()
