"""Files of every level crossing both ways between this interpreter and another."""

import json
import subprocess
import sys

import numpy as np

import ardm
from models.pretrained.catalogue import LEVEL_NAMES
from tests.support.inputs import photo, sound, wav_bytes
from tests.support.processes import ROOT

CONTROL = """
import hashlib, numpy as np
a = (np.arange(300 * 300, dtype=np.float32).reshape(300, 300) % 97 - 40) / np.float32(7.3)
print(hashlib.sha256((a @ a).tobytes()).hexdigest())
"""
ORIGINALS = {
    "colour.ppm": b"P6 110 70 255\n" + photo(70, 110).tobytes(),
    "deep.pgm": b"P5 50 40 65535\n" + photo(40, 50, 1, 16).astype(">u2").tobytes(),
    "mono.wav": wav_bytes(np.r_[sound(3000), np.zeros((3000, 1), int), sound(999)]),
    "stereo.wav": wav_bytes(sound(3000, 2, 24), 24),
}


def output(command, env=None):
    result = subprocess.run([*map(str, command)], env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def rounds_differently(python, env=None):
    """The control: whether a plain float32 product has other bits over there."""
    return output([python, "-c", CONTROL], env) != output([sys.executable, "-c", CONTROL])


def cross(folder, python, env=None):
    (folder / "in").mkdir()
    for name, content in ORIGINALS.items():
        (folder / "in" / name).write_bytes(content)
    there = [python, ROOT / "compress.py", "--jobs", 1, "--json"]
    for level in LEVEL_NAMES:
        output([*there, folder / "in", "-o", folder / "theirs" / level, "--level", level], env)
        (folder / "ours" / level).mkdir(parents=True)
        for name, content in ORIGINALS.items():
            ours, theirs = (
                ardm.compress(content, level=level),
                folder / f"theirs/{level}/{name}.ardm",
            )
            (folder / f"ours/{level}/{name}.ardm").write_bytes(ours)
            assert ardm.decompress(theirs.read_bytes()) == content
            assert theirs.read_bytes() == ours
    assert (
        json.loads(output([*there, "-d", folder / "ours", "-o", folder / "back"], env))["files"]
        == 12
    )
    for level in LEVEL_NAMES:
        for name, content in ORIGINALS.items():
            assert (folder / "back" / level / name).read_bytes() == content
