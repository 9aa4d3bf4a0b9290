"""Text as integers: raw UTF-8 bytes, or the symbols of an alphabet such as text8's."""

import numpy as np

from data.examples import Values
from utils.errors import UserError

TEXT8 = " abcdefghijklmnopqrstuvwxyz"


def encode(text: str, alphabet: str) -> Values:
    """An empty alphabet means bytes."""
    if not alphabet:
        return np.frombuffer(text.encode(errors="surrogateescape"), np.uint8)
    if strangers := set(text) - set(alphabet):
        place = min(map(text.index, strangers))
        raise UserError(
            f"The symbol {text[place]!r} at position {place + 1} is outside the model's alphabet, "
            f"{alphabet!r}. Use only those symbols."
        )
    table = {ord(symbol): number for number, symbol in enumerate(alphabet)}
    return np.frombuffer(text.translate(table).encode("latin-1"), np.uint8)


def decode(values: Values, alphabet: str, hidden: np.ndarray | None = None) -> str:
    """`_` stands for each hidden value. Bytes that are not UTF-8 become replacement marks."""
    blanks = np.zeros(values.shape, bool) if hidden is None else hidden
    if alphabet:
        return "".join(
            "_" if b else alphabet[v] for v, b in zip(values.flat, blanks.flat, strict=True)
        )
    return np.where(blanks, ord("_"), values).astype(np.uint8).tobytes().decode(errors="replace")
