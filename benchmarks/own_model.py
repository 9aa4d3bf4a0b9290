"""A trained run as a file compressor, beside the best established codec for such files.

  python -m benchmarks.own_model --workdir runs/sc09_small --clips FOLDER/testing_list.txt
  python -m benchmarks.own_model --workdir runs/text_small --text FILE

Each clip, or each 2 KB piece of the text's last 200 KB, is a file of its own. compress.py codes
them and restores them, and they are compared. The peers are the `flac` program and pyppmd.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import soundfile

from benchmarks.peers import FLAC, pipe
from utils.coding import container

_COMPRESS = Path(__file__).parents[1] / "compress.py"
_TAIL, _PIECE = 200 * 1024, 2048


def _copy_clips(listing: Path, folder: Path) -> tuple[int, str, int]:
    """Returns the number of values, the peer's name and its bytes."""
    for name in listing.read_text().split():
        shutil.copy(listing.parent / name, folder / name.replace("/", "-"))
    files = list(folder.iterdir())
    size = sum(len(pipe(FLAC, file.read_bytes())) for file in files)
    return sum(soundfile.info(file).frames for file in files), "FLAC -8 -e -p", size


def _cut_text(path: Path, folder: Path) -> tuple[int, str, int]:
    import pyppmd

    tail = path.read_bytes()[-_TAIL:]
    for start in range(0, len(tail), _PIECE):
        (folder / f"{start:06d}.txt").write_bytes(tail[start : start + _PIECE])
    return len(tail), "PPMd", sum(len(pyppmd.compress(f.read_bytes())) for f in folder.iterdir())


def _timed(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, _COMPRESS, *map(str, arguments)], check=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--budget", type=int, default=50)
    files = parser.add_mutually_exclusive_group(required=True)
    files.add_argument("--clips", type=Path, help="a list of WAV files, relative to its folder")
    files.add_argument("--text", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        given, coded, back = (Path(scratch, name) for name in ("given", "coded", "back"))
        given.mkdir()
        values, peer, theirs = (
            _copy_clips(args.clips, given) if args.clips else _cut_text(args.text, given)
        )
        encoding = _timed("--workdir", args.workdir, "--budget", args.budget, given, "-o", coded)
        decoding = _timed("-d", coded, "-o", back)
        whole = streams = 0
        for file in given.iterdir():
            if (back / file.name).read_bytes() != file.read_bytes():
                raise SystemExit(f"{file.name} did not come back.")
            with (coded / f"{file.name}{container.SUFFIX}").open("rb") as archive:
                segments = container.read_header(archive).segments
                streams += len(archive.read())
                whole += archive.tell()
            if any(segment.method != container.Method.MODEL for segment in segments):
                print(f"{file.name} fell back on another method.")
    print(f"Encoded in {encoding:.0f} s and decoded in {decoding:.0f} s. Bits per value:")
    for name, size in (("coded streams", streams), ("whole files", whole), (peer, theirs)):
        print(f"  {name:16}{8 * size / values:.3f}")


if __name__ == "__main__":
    main()
