"""Random numbers as a function of the seed and of what they are for.

Nothing here has state, so a resumed run needs no replay and the number of processes
changes no draw.
"""

import hashlib

import numpy as np


def derive_seed(seed: int, *purpose: int | str) -> int:
    """A 63-bit seed of its own for each purpose, such as ("order", step, position)."""
    key = "/".join(map(str, (seed, *purpose))).encode(errors="backslashreplace")
    return int.from_bytes(hashlib.blake2b(key, digest_size=8).digest(), "little") >> 1


def generator(seed: int, *purpose: int | str) -> np.random.Generator:
    return np.random.default_rng(derive_seed(seed, *purpose))
