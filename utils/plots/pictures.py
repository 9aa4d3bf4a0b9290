"""Example images as a grid, or as an animation of grids."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from utils.files import atomic_write

_GAP, _GAP_GREY, _COMFORTABLE_WIDTH = 2, 96, 640
_HIDDEN_COLOUR = (40, 70, 140)


def to_bytes(values: NDArray[Any], levels: int) -> NDArray[np.uint8]:
    return np.array(np.rint(values * (255 / (levels - 1))), np.uint8)


def to_picture(pixels: NDArray[np.uint8]) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def grid(images: NDArray[np.uint8]) -> Image.Image:
    """(count, H, W, C) side by side, enlarged without smoothing if they are small."""
    count, height, width, channels = images.shape
    columns = math.ceil(math.sqrt(count))
    zoom = max(1, min(8, _COMFORTABLE_WIDTH // (columns * width)))
    down, across = height * zoom + _GAP, width * zoom + _GAP
    size = (math.ceil(count / columns) * down + _GAP, columns * across + _GAP, channels)
    sheet = np.full(size, _GAP_GREY, np.uint8)
    for number, image in enumerate(images):
        top, left = number // columns * down + _GAP, number % columns * across + _GAP
        enlarged = image.repeat(zoom, axis=0).repeat(zoom, axis=1)
        sheet[top : top + height * zoom, left : left + width * zoom] = enlarged
    return to_picture(sheet)


def tint_hidden(images: NDArray[np.uint8], hidden: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """As RGB, with values that are still to be generated in blue."""
    colours = [0, 1, 2] if images.shape[-1] >= 3 else [0, 0, 0]
    return np.where(hidden[..., colours], _HIDDEN_COLOUR, images[..., colours]).astype(np.uint8)


def save_png(picture: Image.Image, path: Path) -> None:
    with atomic_write(path) as file:
        picture.save(file, "PNG")


def save_animation(frames: Sequence[Image.Image], path: Path) -> None:
    pauses = [100] * (len(frames) - 1) + [2500]
    with atomic_write(path) as file:
        frames[0].save(
            file, "GIF", save_all=True, append_images=frames[1:], duration=pauses, loop=0
        )
