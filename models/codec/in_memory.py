"""Compressing bytes and arrays without files."""

import io
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.codec.engines import Engines
from models.codec.packing import Packer
from models.codec.unpacking import Unpacker
from models.codec.workers import Workers
from utils.coding.container import Form
from utils.errors import DamageError, UserError, first_line


def compress(data: bytes | NDArray[Any], engines: Engines, exact: bool) -> bytes:
    source, out = io.BytesIO(), io.BytesIO()
    if isinstance(data, np.ndarray) and not (data.dtype.hasobject or np.ma.isMaskedArray(data)):
        np.save(source, np.array(data, order="C", copy=None), allow_pickle=False)
    elif isinstance(data, bytes | bytearray | memoryview):
        source.write(data)
    else:
        raise UserError(f"Cannot compress a {type(data).__name__}. Pass bytes or a plain array.")
    with Workers() as workers:
        header = Packer(engines, workers, exact).pack(source, source.tell(), out, lambda _: None)
    if not isinstance(data, np.ndarray):
        return out.getvalue()
    header.form = Form.ARRAY
    front, back = header.frame()
    return front + out.getvalue()[len(front) : len(front) + header.payload_bytes] + back


def decompress(data: bytes, engines: Engines) -> bytes | NDArray[Any]:
    out = io.BytesIO()
    with Workers() as workers:
        unpacker = Unpacker(engines, workers, io.BytesIO(data))
        unpacker.unpack(out, lambda _: None)
    if unpacker.header.form != Form.ARRAY:
        return out.getvalue()
    return to_array(out.getvalue())


def to_array(content: bytes) -> NDArray[Any]:
    """`np.load` alone would allocate whatever the header claims."""
    file, npy = io.BytesIO(content), np.lib.format
    try:
        is_first = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(
            file
        )
        if math.prod(shape) * dtype.itemsize != len(content) - file.tell():
            raise ValueError("its shape does not fit its length")
        return np.asarray(np.load(io.BytesIO(content), allow_pickle=False))
    except Exception as error:  # NumPy's header parser raises all kinds.
        raise DamageError(f"it holds no array ({first_line(error)})") from None
