from dataclasses import replace

import numpy as np
import pytest
import torch

from models.ardm.traversal import draw_ranks, exact_bits
from models.codec import guard, guarded
from models.codec.guarded import GuardedEngine
from models.codec.model_file import ModelFile
from tests.support.ardms import CASES, CONV, LOGISTIC, build
from utils.coding.layout import Layout
from utils.errors import DamageError, UserError
from utils.space import Space

RNG = np.random.default_rng(0)


def engine_for(settings, space, budget=5):
    model = build(settings, space, spread=0.05).float()
    tensors = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    tensors["ranks"] = draw_ranks(model, np.random.default_rng(0)).numpy()
    tensors["components"] = tensors["ranks"] + 1
    file = ModelFile.create("guarded", space, model.config.to_dict(), tensors)
    return GuardedEngine(file, budget, torch.device("cpu"))


def larger(case):
    settings, space = CASES[case]
    spatial = (6, 5) if len(space.shape) == 3 else (30,)
    return settings, replace(space, shape=(*spatial, space.channels), alphabet="")


def random_segment(space, rows, width):
    width = width if len(space.shape) == 3 else 1
    values = RNG.integers(space.levels, size=(rows, width, space.channels)).astype(np.int32)
    return values, Layout(False, width, space.channels)


@pytest.mark.parametrize(
    "case",
    [*map(larger, CASES), ({"network": CONV, "head": LOGISTIC}, Space("audio", (200, 1), 65536))],
    ids=[*CASES, "16 bits"],
)
def test_a_stream_is_within_half_a_percent_and_8_bytes_of_the_exact_likelihood(case):
    engine, space = engine_for(*case), case[1]
    values, layout = random_segment(space, *space.shape[:2])
    (payload,), reported = engine.encode_and_score([values])
    x = engine.ardm.as_units(torch.from_numpy(values)[None])
    exact = exact_bits(engine.ardm, x, engine.ranks[None], engine.policy).item()
    assert reported == pytest.approx(exact)
    assert 0.995 * exact - 8 < 8 * len(payload) <= 1.005 * exact + 64
    np.testing.assert_array_equal(engine.decode([payload], [len(values)], layout)[0], values)


@pytest.mark.parametrize("case", CASES)
def test_any_size_is_tiled_and_the_batch_size_changes_nothing(case):
    engine = engine_for(*larger(case))
    values, layout = random_segment(engine.model.space, 67, 7)
    payloads = engine.encode([values, values[:1]], layout)
    engine.batch_size = 2
    assert engine.encode([values, values[:1]], layout) == payloads
    whole, first = engine.decode(payloads, [67, 1], layout)
    assert np.array_equal(whole, values)
    assert np.array_equal(first, values[:1])
    assert engine.encode([values + 1], layout) == [None]


@pytest.mark.parametrize("case", ["softmax", "logistic", "data"])
def test_noise_below_the_band_cannot_change_what_is_decoded(case, monkeypatch):
    # A wide band makes close calls common enough to test.
    noise, engine = 5e-5, engine_for(*larger(case))
    values, layout = random_segment(engine.model.space, 600, 5)

    def decode_with_noise(band):
        monkeypatch.setattr(guard, "BAND", band)
        monkeypatch.setattr(guarded, "_MIXTURE_GAIN", 1.0)
        monkeypatch.setattr(guarded, "_GAIN_PER_SCALE", 1.0)
        payloads = engine.encode([values], layout)
        with engine.ardm.network.register_forward_hook(
            lambda _, __, outputs: (
                outputs + torch.from_numpy(RNG.uniform(-noise, noise, outputs.shape))
            )
        ):
            return engine.decode(payloads, [600], layout)[0]

    assert np.array_equal(decode_with_noise(2 * noise), values)
    with pytest.raises(DamageError):
        decode_with_noise(0.0)


def test_the_real_band_covers_an_output_on_a_boundary():
    values, gains = np.array([0.2, 1.5, -2.5 + 1e-11, -np.inf]), np.array([256.0])
    encoder = guard.Guard()
    rounded = encoder.round(values, gains)
    for noise in (-1e-10, 1e-10):
        decoder = guard.Guard.unpack(guard.varints.Reader(encoder.pack()))
        np.testing.assert_array_equal(decoder.round(values + noise, gains), rounded)
    assert encoder.pack() == bytes([2, 1, 1])


def test_outputs_that_are_not_finite_are_refused():
    engine = engine_for(*larger("softmax"))
    engine.ardm.network.output.bias.data[0] = np.nan
    values, layout = random_segment(engine.model.space, 6, 5)
    with pytest.raises(UserError, match="not finite"):
        engine.encode([values], layout)


def test_small_tiles_share_a_stream_and_its_overhead():
    engine = engine_for(*larger("text"))
    values, layout = random_segment(engine.model.space, 30 * 200, 1)  # 136 tiles, then 64.
    (payload,), exact = engine.encode_and_score([values])
    assert 8 * len(payload) <= 1.005 * exact + 2 * 64
    engine.batch_size = 3
    np.testing.assert_array_equal(engine.decode([payload], [len(values)], layout)[0], values)


def test_each_output_may_have_a_band_of_its_own():
    encoder = guard.Guard()
    encoder.round(np.full((2, 2), 0.5 + 1e-10), np.array([[1.0, 1.0], [100.0, 100.0]]))
    assert encoder.pack() == bytes([2, 2, 1])
