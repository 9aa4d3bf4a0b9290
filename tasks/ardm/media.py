"""Generated examples as files that people can open."""

import io
from pathlib import Path

import numpy as np
import soundfile

from data import symbols
from data.examples import Values
from utils.errors import UserError
from utils.files import write_bytes, write_text
from utils.plots.pictures import grid, save_png, to_bytes, to_picture
from utils.space import Space

SUFFIXES = {"image": ".png", "audio": ".wav", "text": ".txt", "array": ".npy"}


def output_path(out: Path | None, default: Path, suffix: str) -> Path:
    """`--out` may name a file or a folder."""
    if out is None or out.is_dir() or not out.suffix:
        return (out or default.parent) / f"{default.name}{suffix}"
    if out.suffix.lower().replace(".flac", ".wav") != suffix:
        raise UserError(
            f"This model writes {suffix} files. End --out in {suffix}, or name a folder."
        )
    return out


def numbered(path: Path, count: int) -> list[Path]:
    """The path itself for one file; `x-1.wav`, `x-2.wav` and so on for several."""
    names = (f"{path.stem}-{n + 1:0{len(str(count))}d}{path.suffix}" for n in range(count))
    return [path] if count == 1 else [path.with_name(name) for name in names]


def save_sound(samples: np.ndarray, rate: int, path: Path, subtype: str = "PCM_16") -> None:
    content, container = io.BytesIO(), path.suffix[1:].upper()
    if not soundfile.check_format(container, subtype):
        raise UserError(f"{container} cannot hold these samples exactly. End --out in .wav.")
    soundfile.write(content, samples, rate, subtype, format=container)
    write_bytes(path, content.getvalue())


def save_examples(examples: Values, space: Space, path: Path) -> list[Path]:
    """A PNG grid, WAV files, a text file or an array. A single image keeps its own size."""
    if space.kind == "image":
        pixels = to_bytes(examples, space.levels)
        save_png(to_picture(pixels[0]) if len(pixels) == 1 else grid(pixels), path)
    elif space.kind == "audio":
        for sound, name in zip(examples, numbered(path, len(examples)), strict=True):
            save_sound((sound - space.levels // 2).astype(np.int16), space.sample_rate, name)
        return numbered(path, len(examples))
    elif space.kind == "text":
        texts = (symbols.decode(example, space.alphabet) for example in examples)
        write_text(path, "\n\n".join(texts) + "\n" * (len(examples) > 1))
    else:
        content = io.BytesIO()
        np.save(content, examples)
        write_bytes(path, content.getvalue())
    return [path]
