import numpy as np
import pytest
import torch
from scipy.special import expit

from losses.ardm import causal_bits
from models.ardm.model import Ardm
from models.ardm.settings import ModelConfig
from models.codec import tables
from models.codec.grid import learner as net
from models.codec.grid.engine import GridEngine
from models.codec.grid.head import SCRATCH_ROWS, read_mixture, write_gradient
from models.codec.grid.learner import BATCH, Pace, make_learner
from models.codec.mixture import Alphabet
from models.codec.model_file import ModelFile
from models.networks import audio_features
from models.pretrained.catalogue import LEVEL_NAMES, shipped_files, shipped_for
from tests.support.inputs import photo, sound
from utils.coding.layout import Layout
from utils.errors import DamageError
from utils.jit import compiled
from utils.space import Space

FROZEN = Pace(0.0, 1.0, 1.0, 1, 1, 0)
RNG = np.random.default_rng(0)


def engine_for(kind, level="default", pace=None):
    engine = GridEngine(ModelFile.read(shipped_for(kind, level)), LEVEL_NAMES.index(level))
    engine.pace = pace or engine.pace
    return engine


def coded_bits(values, kind, sample_bytes=None, **options):
    """Per value, after checking the round trip."""
    is_audio = kind == "audio"
    sample_bytes = sample_bytes or 1 + is_audio
    values = values[:, None] + (1 << 8 * sample_bytes - 1) if is_audio else values
    layout = Layout(is_audio, values.shape[1], values.shape[2], sample_bytes)
    engine = engine_for(kind, **options)
    payloads = engine.encode([values.astype(np.int32)], layout)
    np.testing.assert_array_equal(engine.decode(payloads, [len(values)], layout)[0], values)
    return 8 * len(payloads[0]) / values.size


@compiled
def look_up(steps, x):
    return np.array([tables.exp(s) for s in steps]), np.array([tables.sigmoid(v) for v in x])


def test_the_tables_are_accurate_and_the_sigmoid_never_falls():
    steps, x = np.arange(-8000, 8000), np.linspace(-30, 30, 200_001)
    exponentials, sigmoids = look_up(steps, x)
    np.testing.assert_allclose(exponentials, np.exp(steps / 256), rtol=1e-15)
    np.testing.assert_allclose(sigmoids, expit(x), atol=4e-6)
    assert (np.diff(sigmoids) >= 0).all()


@compiled
def pass_through(learner, inputs, gradients, rows_at_once):
    results = np.empty((BATCH, 16), np.int32)
    for row in range(BATCH):
        net.features(learner, 0, row)[:] = inputs[row]
        net.output_gradients(learner, 0, row)[:16] = gradients[row]
    for row in range(0, BATCH, rows_at_once):
        net.forward(learner, 0, row, min(rows_at_once, BATCH - row))
    for row in range(BATCH):
        results[row] = net.outputs(learner, 0, row)[:16]
    net.end_batch(learner, 1)
    return results


def weight_gradients(learner):
    return [learner.sums[at : at + k * n].reshape(k, n) for at, _, k, _, n in learner.layers]


@pytest.mark.parametrize("rows_at_once", [1, 13, 64])
@pytest.mark.parametrize("size", [0.15, 5.0])
def test_both_passes_equal_int64_arithmetic(rows_at_once, size):
    shapes = [(1, 24, 32), (1, 32, 32), (1, 56, 15)]
    matrices = [RNG.integers(-256 * size, 256 * size, shape) for shape in shapes]
    learner = make_learner([m / 256 for m in matrices], Pace(1e-3, 1.0, 1.0, 1, 2, 0))
    x, g = RNG.integers(-1023, 1024, (BATCH, 24)), RNG.integers(-255, 256, (BATCH, 16))
    found = pass_through(learner, x.astype(np.float32), g.astype(np.int16), rows_at_once)
    w0, w1, w2 = matrices[0][0], matrices[1][0], np.pad(matrices[2][0], ((0, 0), (0, 1)))
    h1 = ((x @ w0 + 128) >> 8).clip(0, 1023)
    h2 = ((h1 @ w1 + 128) >> 8).clip(0, 1023)
    np.testing.assert_array_equal(found, np.c_[h2, x] @ w2)
    g2 = ((4 * g @ w2[:32].T + 128) >> 8).clip(-255, 255) * ((h2 > 0) & (h2 < 1023))
    g1 = ((g2 @ w1.T + 128) >> 8).clip(-255, 255) * ((h1 > 0) & (h1 < 1023))
    expected = [x.T @ g1, h1.T @ g2, np.c_[h2, x].T @ g]
    for ours, theirs in zip(weight_gradients(learner), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_sum_beyond_32_bits_wraps_round():
    matrices = [np.zeros((1, 1200, 16)), np.full((1, 1216, 15), 7.0)]
    inputs, gradients = np.full((BATCH, 1200), 1023, np.float32), np.zeros((BATCH, 16), np.int16)
    found = pass_through(make_learner(matrices, FROZEN), inputs, gradients, 64)
    assert (found[:, :15] == 1200 * 1023 * 7 * 256 - 2**32).all()


@compiled
def head_gradient(outputs, centre, spread, value):
    mixture, into = np.empty((SCRATCH_ROWS, 2)), np.empty(6, np.int16)
    read_mixture(outputs, centre, spread, mixture)
    alphabet = Alphabet(0, 256, np.empty(0, np.int32), np.empty(0, np.int32))
    write_gradient(outputs, mixture, spread, alphabet, value, into)
    return into


@pytest.mark.parametrize("value", [0, 3, 9])
def test_the_heads_gradient_matches_autograd(value):
    from models.ardm.distributions import LogisticMixture

    raw = torch.tensor([0.5, -0.25, 0.25, -0.5, 0.125, 0.25], requires_grad=True)
    log_scale = raw[4:] - torch.tensor([0, 0.5]) + np.log(2.5)
    (
        -LogisticMixture(raw[:2], 4 + 2.5 * raw[2:4], log_scale, 256).log_prob(torch.tensor(value))
    ).backward()
    found = head_gradient((raw * 2**14).int().numpy(), 4.0, 2.5, value)
    np.testing.assert_allclose(found / 32, raw.grad, atol=0.02)


@pytest.mark.parametrize("kind", ["image", "audio"])
def test_frozen_it_codes_what_the_torch_model_predicts(kind):
    values = photo(64, 64) if kind == "image" else sound(4000, 2)
    file, levels = engine_for(kind).model, 256 if kind == "image" else 65536
    model = Ardm(ModelConfig.model_validate(file.settings), Space(kind, values.shape, levels))
    model.load_state_dict({name: torch.tensor(array) for name, array in file.tensors.items()})
    x = torch.from_numpy(values + model.space.padding)[None]
    batch = {"x": x, "order": torch.arange(values.size)[None], "weight": torch.ones(1, values.size)}
    expected = causal_bits(model, batch)[0].item() / values.size
    assert coded_bits(values, kind, pace=FROZEN) == pytest.approx(expected, rel=0.006)


def test_mono_equals_stereo_with_a_silent_channel():
    mono, at, count = sound(700), np.arange(700)[None], audio_features.feature_count(16)
    alone = audio_features.describe_positions(mono[None], at, 32768.0, count)[0]
    paired = audio_features.describe_positions(np.c_[mono, 0 * mono][None], at, 32768.0, count)[0]
    np.testing.assert_array_equal(alone[0], paired[0])


@pytest.mark.parametrize("level", LEVEL_NAMES)
@pytest.mark.parametrize(
    "shape", [(1, 1, 3), (1, 200, 3), (200, 1, 1), (2, 3, 4), (3, 900, 3), (70, 500, 1)]
)
def test_any_shape_round_trips(level, shape):
    assert coded_bits(photo(*shape), "image", level=level) < 6 + 400 / np.prod(shape)


@pytest.mark.parametrize("level", LEVEL_NAMES)
def test_learning_beats_the_frozen_network_on_photographs_and_on_patterns(level):
    stripes = np.broadcast_to(np.arange(160)[:, None] // 3 % 2 * 201 + np.arange(3), (120, 160, 3))
    for pixels in (photo(120, 160), stripes):
        assert coded_bits(pixels, "image", level=level) < coded_bits(
            pixels, "image", level=level, pace=FROZEN
        )


def test_unused_levels_cost_next_to_nothing():
    dense = photo(128, 128) // 4
    plain = coded_bits(dense, "image")
    assert coded_bits(dense * 4, "image") == plain
    assert coded_bits(dense.astype(np.int32) * 257, "image", sample_bytes=2) < plain + 0.001
    assert coded_bits(np.rint(dense * 2.7 + 9), "image") < plain + 0.35  # Against 1.4 bits of gaps.
    assert (
        coded_bits(sound(4000, bits=8) * 256, "audio")
        < coded_bits(sound(4000, bits=8), "audio") + 0.01
    )


def test_hard_sounds_stay_stable():
    t = np.arange(60_000)[:, None]
    assert (
        coded_bits(np.rint((2**23 - 1) * np.sin(t / 20)).astype(int), "audio", sample_bytes=3) < 4
    )
    assert coded_bits(np.where(t // 50 % 2, 32767, -32768), "audio") < 1
    assert coded_bits(RNG.integers(-32768, 32768, (9000, 2)), "audio") < 16.4
    clip, cost = sound(5000), coded_bits(sound(5000), "audio") * 5000
    gap = np.r_[clip, np.zeros((100_000, 1), int), clip]
    assert coded_bits(gap, "audio") * len(gap) < 2 * cost + 0.03 * 100_000
    assert coded_bits(np.c_[clip, clip], "audio") * 10_000 < cost + 0.5 * 5000


@pytest.mark.parametrize("kind", ["image", "audio"])
def test_a_wrong_stream_is_refused_without_reading_past_it(kind):
    layout = Layout(kind == "audio", 1 if kind == "audio" else 20, 2)
    values = RNG.integers(100, 140, (50, layout.width, 2)).astype(np.int32)
    (payload,) = engine_for(kind).encode([values], layout)
    for wrong in (payload[: len(payload) // 3], payload + bytes(9), b"", b"\1\xff"):
        with pytest.raises(DamageError):
            engine_for(kind).decode([wrong], [50], layout)


def test_a_model_file_with_the_wrong_shapes_is_refused():
    good = engine_for("image").model
    with pytest.raises(DamageError, match="wrong shape"):
        ModelFile.create(
            "grid",
            good.space,
            good.settings,
            good.tensors | {"network.output": np.zeros((3, 8, 9))},
        )


def test_the_shipped_models_fit_in_4_mb():
    assert 0 < sum(file.stat().st_size for file in shipped_files()) <= 4_000_000
