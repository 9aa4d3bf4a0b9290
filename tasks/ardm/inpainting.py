"""Inpainting files: read an example and its mask, fill it, and keep the rest as it was."""

import re
from pathlib import Path

import numpy as np
import soundfile
from PIL import Image

from data import symbols
from data.pictures import open_upright, to_channels
from tasks.ardm.media import numbered, save_examples, save_sound
from tasks.ardm.sampling import Generation, Mask
from utils.console import counted, say
from utils.errors import UserError, first_line
from utils.formats.text import read_text
from utils.plots.pictures import grid, save_png, to_bytes, to_picture


def inpaint_file(
    generation: Generation, source: Path, mask: str | None, count: int, out: Path
) -> list[Path]:
    if not source.is_file():
        raise UserError(f"There is no file {source} to inpaint. Check the path.")
    if out.resolve() == source.resolve():
        raise UserError(f"The result would replace {source}. Choose another --out.")
    kind = generation.model.space.kind
    if kind == "text":
        if mask:
            raise UserError("In a text, _ marks each blank. Leave out --mask.")
        return inpaint_text(generation, read_text(source), count, out)
    if not mask:
        form = "1.5-2.0, in seconds" if kind == "audio" else "FILE, set where to fill"
        raise UserError(f"--inpaint needs to know what to fill. Pass --mask {form}.")
    fill = {"image": _inpaint_picture, "audio": _inpaint_recording, "array": _inpaint_array}[kind]
    return fill(generation, source, mask, count, out)


def inpaint_text(generation: Generation, text: str, count: int, out: Path) -> list[Path]:
    """A blank stands for one symbol, or for one byte."""
    space = generation.model.space
    if "_" not in text:
        raise UserError("The text has no blanks. Put _ in place of each symbol to fill.")
    text = text.rstrip("\n") if space.alphabet else text
    values = symbols.encode(text.replace("_", " "), space.alphabet)
    fill = symbols.encode(text, space.alphabet and space.alphabet + "_") != values
    return save_examples(generation.inpaint(values[:, None], fill, count), space, out)


def continue_text(generation: Generation, prompt: str, count: int, out: Path) -> list[Path]:
    """Fill the prompt's blanks, or if it has none, go on from its end."""
    space = generation.model.space
    if space.kind != "text":
        raise UserError(f"--prompt is for text models, and this one makes {space.kind} examples.")
    if "_" not in prompt:
        room = space.positions - len(symbols.encode(prompt, space.alphabet))
        if room < 1:
            raise UserError(f"The prompt leaves none of {space.positions} symbols. Shorten it.")
        prompt += "_" * room
    return inpaint_text(generation, prompt, count, out)


def _open(path: Path) -> Image.Image:
    try:
        return open_upright(path)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(f"Cannot read the picture {path} ({first_line(error)}).") from None


def _box_mask(text: str, box: list[int], size: tuple[int, int]) -> Mask:
    left, right, top, bottom = box
    if not (left < right <= size[0] and top < bottom <= size[1]):
        raise UserError(
            f"The box {text} is empty or outside the picture. "
            f"Choose one within 0-{size[0]},0-{size[1]}."
        )
    fill = np.zeros(size[::-1], bool)
    fill[top:bottom, left:right] = True
    return fill


def _picture_mask(mask: str, size: tuple[int, int]) -> Mask:
    if box := re.fullmatch(r"(\d{1,9})-(\d{1,9}), ?(\d{1,9})-(\d{1,9})", mask):
        return _box_mask(mask, list(map(int, box.groups())), size)
    if not (path := Path(mask).expanduser()).is_file():
        raise UserError(
            f"There is no mask file {path}. Check the path, or give a box as "
            "LEFT-RIGHT,TOP-BOTTOM, such as 10-50,20-30."
        )
    picture = _open(path)
    if picture.size != size:
        raise UserError(
            f"The mask is {picture.width}x{picture.height}, but the picture is "
            f"{size[0]}x{size[1]}. Draw the mask at the picture's size."
        )
    grey, alpha = np.moveaxis(np.asarray(picture.convert("RGBA").convert("LA")), -1, 0)
    if np.mean((grey > 48) & (grey < 208) & (alpha >= 128)) > 0.25:
        raise UserError(f"The mask {path} looks like a photograph. Paint white on black instead.")
    white: Mask = (grey >= 128) & (alpha >= 128)
    if not white.any():
        raise UserError(f"The mask {path} has no white pixels. Paint the part to fill white.")
    return white


def _inpaint_picture(
    generation: Generation, source: Path, mask: str, count: int, out: Path
) -> list[Path]:
    space, original = generation.model.space, _open(source)
    if space.channels not in (1, 3) or original.mode[0] in "IF":
        raise UserError("Only 8-bit pictures, with grey or RGB models, can be inpainted as files.")
    fill = _picture_mask(mask, original.size)
    say(f"Filling {counted(int(fill.sum()), 'pixel')}, {fill.mean():.1%} of the picture.")
    seen = np.asarray(to_channels(original, space.channels)).reshape(*fill.shape, -1)
    values = np.rint(seen * ((space.levels - 1) / 255)).astype(np.int32)
    drawn = to_bytes(generation.inpaint(values, fill, count), space.levels)
    # Only the masked pixels pass through the model's mode; the others keep colour and alpha.
    mode = "L" if original.mode in ("1", "L", "LA") else "RGB"
    mode += "A" * original.has_transparency_data
    results = np.repeat(np.asarray(original.convert(mode)).reshape(1, *fill.shape, -1), count, 0)
    for result, pixels in zip(results, drawn, strict=True):
        result[fill] = np.asarray(to_picture(pixels).convert(mode)).reshape(result.shape)[fill]
    picture = to_picture(results[0]) if count == 1 else grid(results)
    if original.mode != "CMYK":  # Any other profile still describes these values.
        picture.info["icc_profile"] = original.info.get("icc_profile")
    save_png(picture, out)
    return [out]


def _time_mask(ranges: str, frames: int, rate: int) -> Mask:
    fill = np.zeros(frames, bool)
    for text in ranges.split(","):
        match = re.fullmatch(r"\s*(\d*\.?\d+)\s*-\s*(\d*\.?\d+)\s*", text)
        if not match:
            raise UserError(f"Cannot read the range {text!r}. Write seconds, as in --mask 1.5-2.0.")
        start, end = (round(min(float(seconds), 1e9) * rate) for seconds in match.groups())
        if not start < end <= frames:
            raise UserError(
                f"The range {text} is empty or outside the recording. "
                f"Choose one within 0-{frames / rate:g} seconds."
            )
        fill[start:end] = True
    return fill


def _inpaint_recording(
    generation: Generation, source: Path, mask: str, count: int, out: Path
) -> list[Path]:
    space = generation.model.space
    try:
        subtype = soundfile.info(source).subtype
        sound, rate = soundfile.read(source, always_2d=True)
    except soundfile.SoundFileError as error:
        raise UserError(f"Cannot read the recording {source} ({first_line(error)}).") from None
    if (rate, sound.shape[1]) != (space.sample_rate, space.channels):
        raise UserError(
            f"{source} has {sound.shape[1]} channels at {rate} Hz, but the model "
            f"{space.channels} at {space.sample_rate} Hz. Convert the recording first."
        )
    fill, zero = _time_mask(mask, len(sound), rate), space.levels // 2
    values = np.rint(sound * zero).clip(-zero, zero - 1).astype(np.int32) + zero
    paths = numbered(out, count)
    for drawn, path in zip(generation.inpaint(values, fill, count), paths, strict=True):
        result = np.where(fill[:, None], (drawn - zero) / zero, sound)
        if subtype in ("PCM_16", "PCM_24", "PCM_32"):  # As integers, which libsndfile only shifts.
            save_sound(np.rint(result * 2**31).astype(np.int32), rate, path, subtype)
        else:
            save_sound(result, rate, path, "DOUBLE" if subtype == "DOUBLE" else "FLOAT")
    return paths


def _inpaint_array(
    generation: Generation, source: Path, mask: str, count: int, out: Path
) -> list[Path]:
    space = generation.model.space
    try:
        values, fill = (np.asarray(np.load(Path(p).expanduser())) for p in (source, mask))
    except (ValueError, EOFError) as error:
        raise UserError(f"The example and mask must be .npy files ({first_line(error)}).") from None
    shaped = values if values.ndim == len(space.shape) else values[..., None]
    filled = generation.inpaint(shaped, fill.astype(bool), count)
    return save_examples(filled.reshape(count, *values.shape), space, out)
