"""How inner loops are compiled.

Never with `fastmath`: every operation must round as IEEE 754 says, in the order written, or
files would not decode on another machine.
"""

import functools
import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numba import config, njit
from numba.core import event

from utils.console import say

F = TypeVar("F", bound=Callable[..., Any])

# Inside compiled code these are plain casts, and their results plain numbers.
int32 = cast(Callable[[Any], int], np.int32)
int64 = cast(Callable[[Any], int], np.int64)
float32 = cast(Callable[[Any], float], np.float32)


@functools.cache
def _sources_digest() -> str:
    """Of every module with compiled code, and of whether indices are checked."""
    root, hasher = Path(__file__).parents[1], hashlib.sha256(repr(config.BOUNDSCHECK).encode())
    for path in sorted([*root.glob("models/**/*.py"), *root.glob("utils/**/*.py")]):
        if re.search(rb"utils\.jit|numba", source := path.read_bytes()):
            hasher.update(source)
    return hasher.hexdigest()[:8]


def compiled(function: F, nogil: bool = True) -> F:
    """For a function called from Python. It releases the GIL and is cached on disk."""
    # numba would reuse the cache after a change to a callee in another file, and so write
    # files that no fresh copy decodes. The name is what it files the cache under.
    function.__qualname__ += f"_{_sources_digest()}"
    dispatcher = njit(nogil=nogil, error_model="numpy")(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        dispatcher.enable_caching()
    return cast(F, dispatcher)


def brief(function: F) -> F:
    """Like `compiled`, for calls so short that handing the GIL over would cost more."""
    return compiled(function, nogil=False)


def inner(function: F) -> F:
    """For a function that only compiled code calls, and that allocates nothing.

    It skips reference counting, which would cost more than most of these functions do.
    """
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, njit(error_model="numpy", **options)(function))


def inlined(function: F) -> F:
    """Like `inner`, for a function so small that calling it would cost more than its work."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, njit(error_model="numpy", forceinline=True, **options)(function))


def expanded(function: F) -> F:
    """Like `inlined`, for a function that returns a view, which needs its caller's frame."""
    return cast(F, njit(inline="always")(function))


class _Announcer(event.Listener):  # type: ignore[misc]
    said = False

    def on_start(self, _event: object) -> None:
        if not self.said:
            self.said = True
            say("Compiling the coder for this machine, once: about 20 s.")

    def on_end(self, _event: object) -> None:
        pass


@contextmanager
def announcing_compilation() -> Iterator[None]:
    """Explain the wait, if there is anything that the cache on disk does not hold."""
    with event.install_listener("numba:compile", _Announcer()):
        yield
