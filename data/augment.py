"""Random changes to training examples, chosen by name in `data.augment`."""

import io
import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

from data.examples import Values
from utils.errors import UserError, suggestion
from utils.space import Space

Floats = NDArray[np.float32]
Augmentation = Callable[[Values, Generator], Values]
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def flip(pixels: Values, rng: Generator) -> Values:
    return pixels[:, ::-1] if rng.random() < 0.5 else pixels


def rotate(pixels: Values, rng: Generator) -> Values:
    return np.rot90(pixels, int(rng.integers(4)))


def jitter(pixels: Values, rng: Generator) -> Values:
    """Shift by up to an eighth, zoom by up to a fifth and turn by up to 12 degrees."""
    height, width, channels = pixels.shape
    down, across, zoom, turn = rng.uniform(-1, 1, 4) * (height / 8, width / 8, 0.18, 0.2)
    cos, sin, margin = math.exp(zoom) * math.cos(turn), math.exp(zoom) * math.sin(turn), width // 2
    x = margin + across + (width - cos * width - sin * height) / 2
    y = margin + down + (height + sin * width - cos * height) / 2
    padded = pixels.astype(np.uint8)
    for axis, size in enumerate((height, width)):  # The edge repeats, to fill what moves in.
        padded = padded.take(np.arange(-margin, size + margin), axis, mode="clip")
    moved = Image.fromarray(padded[..., 0] if channels == 1 else padded).transform(
        (width, height),
        Image.Transform.AFFINE,
        (cos, sin, x, -sin, cos, y),
        Image.Resampling.BILINEAR,
    )
    return np.asarray(moved).reshape(pixels.shape)


def _blur(planes: Floats, strength: float) -> Floats:
    """Mix each pixel with its neighbours. A negative strength sharpens."""
    for _ in range(2):
        padded = np.concatenate([planes[:1], planes, planes[-1:]])
        planes = (planes + strength * (padded[:-2] + padded[2:] - 2 * planes)).swapaxes(0, 1)
    return planes


def _halve_chroma(pixels: Floats) -> Floats:
    """Keep colour at every other pixel and interpolate it back, as video and film scans do."""
    luma = (pixels @ _LUMA)[..., None]
    sparse = np.zeros_like(pixels)
    sparse[::2, ::2] = (pixels - luma)[::2, ::2]
    present = np.zeros_like(luma)
    present[::2, ::2] = 1
    result: Floats = luma + _blur(sparse, 0.25) / _blur(present, 0.25)
    return result


def _through_jpeg(pixels: Values, rng: Generator) -> Values:
    file = io.BytesIO()
    quality, subsampling = int(rng.integers(80, 99)), int(rng.integers(3))
    Image.fromarray(pixels).save(file, "JPEG", quality=quality, subsampling=subsampling)
    return np.asarray(Image.open(file))


def camera(pixels: Values, rng: Generator) -> Values:
    """Imitate other cameras and scanners: exposure, colour, grain, sharpness and subsampling."""
    if rng.random() < 0.25:
        return pixels
    gain = rng.uniform(0.7, 1.4) * rng.uniform(0.85, 1.15, 3)
    x = pixels.astype(np.float32) * gain.astype(np.float32) + np.float32(rng.uniform(-10, 10))
    grain = rng.standard_normal(x.shape, np.float32)
    colourfulness = np.float32(rng.random() ** 2)
    grain = grain * colourfulness + grain[..., 1:2] * (1 - colourfulness)
    x += grain * np.float32(np.exp(rng.uniform(-1.2, 1.6)))
    if rng.random() < 0.5:
        x = _blur(x, rng.uniform(-0.3, 0.25))
    if rng.random() < 0.3:
        x = _halve_chroma(x)
    if rng.random() < 0.05:
        x = np.repeat((x @ _LUMA)[..., None], 3, axis=-1)
    result: Values = np.rint(x).clip(0, 255).astype(np.uint8)
    return _through_jpeg(result, rng) if rng.random() < 0.08 else result


def loudness(samples: Values, rng: Generator) -> Values:
    """Change polarity and the order of channels, and half the time the gain."""
    gain = rng.choice([-1, 1]) * (2 ** rng.uniform(-2.5, 2) if rng.random() < 0.5 else 1)
    centred = (samples[:, :: rng.choice([-1, 1])] - 32768).astype(np.float64)
    if abs(gain) > 1:  # Or louder samples would skip values, which real ones do not.
        centred += rng.uniform(-0.5, 0.5, centred.shape)
    result: Values = np.rint(centred * gain).clip(-32768, 32767).astype(np.int32) + 32768
    return result


def gaps(samples: Values, rng: Generator) -> Values:
    """Now and then a stretch of digital silence, or the same sound on both channels."""
    chance = rng.random()
    if chance < 0.1:
        start, end = sorted(rng.integers(-len(samples) // 2, len(samples), size=2))
        samples = samples.copy()
        samples[max(start, 0) : max(end, 0)] = 32768
    return samples[:, [0] * samples.shape[1]] if chance > 0.95 else samples


def find_augmentations(names: Sequence[str], space: Space) -> list[Augmentation]:
    usable: list[Augmentation] = [loudness, gaps] if space.kind == "audio" else []
    if len(space.shape) == 3:
        usable += [flip]
        usable += [rotate] if space.shape[0] == space.shape[1] else []
        usable += [jitter] if space.channels in (1, 3) and space.levels == 256 else []
        usable += [camera] if (space.channels, space.levels) == (3, 256) else []
    by_name = {function.__name__: function for function in usable}
    for name in names:
        if name not in by_name:
            hint = suggestion(name, sorted(by_name)) if by_name else "Set data.augment=[]."
            raise UserError(f"data.augment {name!r} does not apply to this data. {hint}")
    return [by_name[name] for name in names]
