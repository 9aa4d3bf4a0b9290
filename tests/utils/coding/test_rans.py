import constriction
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from utils.coding import rans, varints
from utils.errors import DamageError
from utils.jit import compiled


@compiled
def walk(coder, edges, symbols):
    for i in range(len(symbols)):
        if coder.decoding:
            symbols[i] = np.searchsorted(edges, rans.peek(coder), side="right") - 1
        rans.advance(coder, edges[symbols[i]], edges[symbols[i] + 1] - edges[symbols[i]])


def encode(symbols, edges, precision):
    coder = rans.encoder(len(symbols), precision)
    walk(coder, np.array(edges), np.array(symbols, np.int64))
    return rans.finish(coder)


def decode(stream, count, edges, precision):
    coder, symbols = rans.decoder(stream, precision), np.zeros(count, np.int64)
    walk(coder, np.array(edges), symbols)
    rans.finish(coder)
    return symbols.tolist()


@given(st.data(), st.sampled_from([4, 24, 32]))
def test_round_trip_within_the_stated_overhead(data, precision):
    cuts = data.draw(st.sets(st.integers(1, 2**precision - 1), min_size=1, max_size=6))
    edges = [0, *sorted(cuts), 2**precision]
    symbols = data.draw(st.lists(st.integers(0, len(cuts)), max_size=200))
    stream = encode(symbols, edges, precision)
    assert decode(stream, len(symbols), edges, precision) == symbols
    ideal = -np.log2(np.diff(edges)[symbols] / 2**precision).sum()
    assert 8 * len(stream) <= 1.1 * ideal + precision + 16


def test_bytes_worked_out_by_hand():
    # Backwards from 0 with M = 16: (12, 4) -> 12, (8, 4) -> 56, (0, 8) -> 112, (12, 4) -> 460.
    assert encode([2, 0, 1, 2], [0, 8, 12, 16], 4) == (460).to_bytes(2, "big")


def test_as_short_as_an_independent_coder():
    sizes = np.array([2**23, 2**22, 2**22 - 1000, 1000])
    symbols = np.random.default_rng(0).choice(4, 100_000, p=sizes / 2**24)
    oracle = constriction.stream.stack.AnsCoder()
    model = constriction.stream.model.Categorical(sizes / 2**24, perfect=False)
    oracle.encode_reverse(symbols.astype(np.int32), model)
    ours = encode(symbols, np.r_[0, sizes.cumsum()], 24)
    assert len(ours) == pytest.approx(oracle.num_bits() / 8, abs=8)


def test_a_stream_with_bytes_left_over_is_noticed():
    edges = [0, 5, 2**24]
    with pytest.raises(DamageError):
        decode(encode([0, 1] * 20, edges, 24), 30, edges, 24)


@given(st.lists(st.integers(0, 2**63 - 1)))
def test_varints_round_trip(numbers):
    reader = varints.Reader(varints.pack(*numbers))
    assert [reader.number() for _ in numbers] == numbers
    with pytest.raises(DamageError):
        reader.number()
