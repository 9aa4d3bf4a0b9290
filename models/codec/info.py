"""What `--info` says about an archive, from its header alone."""

from pathlib import Path
from typing import Any

from models.codec.engines import Engines
from models.codec.model_file import ModelFile, name_for
from models.pretrained.catalogue import LEVEL_NAMES, shipped_files
from utils.coding import container
from utils.coding.container import Form, Header


def _samples(header: Header) -> dict[str, Any]:
    layout = next((segment.layout for segment in header.segments if segment.layout), None)
    if layout is None:
        return {"content": "bytes"}
    rows = sum(segment.rows for segment in header.segments if segment.layout == layout)
    size = {"frames": rows} if layout.is_audio else {"width": layout.width, "height": rows}
    rate = {"sample_rate": header.parameter} if header.form == Form.WAV else {}
    depth = 1 << (header.parameter >> 3 & 7) if header.form == Form.PNG else 8 * layout.sample_bytes
    kind = "audio" if layout.is_audio else "image" if layout.width > 1 else "sequence"
    return {"content": kind, **size, "channels": layout.channels, "bits": depth, **rate}


def _model(header: Header, engines: Engines, archive: Path) -> dict[str, Any]:
    if not header.model_id:
        return {}
    own = engines.own if engines.own and engines.own.id == header.model_id else None
    path = engines.locate(header.model_id, archive)
    name = (
        f"{path.stem} (shipped)" if path and path in shipped_files() else name_for(header.model_id)
    )
    if not (model := own or (path and ModelFile.read(path))):
        return {"model": f"{name} (not found here)", "level_or_budget": header.setting}
    if model.engine == "grid":
        return {"model": name, "level": dict(enumerate(LEVEL_NAMES)).get(header.setting, "unknown")}
    return {"model": name, "budget": header.setting}


def describe_archive(path: Path, engines: Engines) -> dict[str, Any]:
    with path.open("rb") as file:
        header = container.read_header(file)
        container.check_ending(file, header)
    return {
        "format_version": container.VERSION,
        **_samples(header),
        "restores": "the same pixels and chunks" if header.form == Form.PNG else "the same bytes",
        "decoded_bytes": sum(segment.size for segment in header.segments),
        "compressed_bytes": header.file_bytes,
        "segments": len(header.segments),
        "methods": ", ".join(sorted({segment.method.name.lower() for segment in header.segments})),
        **_model(header, engines, path),
    }
