"""The fuzzer's targets on a few seeded mutations, and the same idea for configs and text."""

import io
import struct

import numpy as np
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import ardm
from tasks.registry import check_config, load_config
from tests.fuzzing.targets import TARGETS, seeds
from tests.support.archives import header_of
from tests.support.inputs import hand_made_png, photo, png_chunk
from tests.support.processes import ROOT, call
from utils.coding.container import Form
from utils.config import flatten, to_yaml
from utils.formats.png import NotPngError, PngReader
from utils.formats.text import read_text

one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@st.composite
def mutated(draw, originals):
    content = draw(st.sampled_from(originals))
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(1, min(len(content), 60)) | st.integers(1, len(content)))
        new = draw(st.binary(max_size=3))
        content = content[:at] + new + content[at + draw(st.sampled_from([len(new), 0, 9999])) :]
    return content


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_holds_up(name):
    settings(max_examples=150)(given(mutated(seeds(name)))(lambda data: TARGETS[name](data)))()


def test_a_small_png_cannot_claim_a_huge_picture():
    small = hand_made_png(photo(4, 4).astype(int), 8, 2, True)
    header = png_chunk(b"IHDR", struct.pack(">II5B", 13_000, 13_000, 8, 2, 0, 0, 1))
    with pytest.raises(NotPngError):
        PngReader(io.BytesIO(small[:8] + header + small[33:]), len(small))


def test_an_array_cannot_claim_more_than_it_holds():
    claim = {"descr": "|u1", "fortran_order": False, "shape": (1 << 50,)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), claim)
    header = header_of(archive := ardm.compress(file.getvalue()))
    header.form = Form.ARRAY
    with pytest.raises(ardm.DamageError, match="does not fit"):
        ardm.decompress(header.frame()[0] + archive[-header.payload_bytes :])


def test_nothing_is_written_outside_the_output_folder(tmp_path):
    archives, out, victim = tmp_path / "in", tmp_path / "deep/out", tmp_path / "victim"
    (archives / "sub").mkdir(parents=True)
    out.mkdir(parents=True)
    victim.write_text("mine")
    for name in ("...", "..", ".", "sub/...", "..\\..\\x.", "link.", "~."):
        (archives / f"{name}ardm").write_bytes(ardm.compress(b"../../victim"))
    (archives / "up").symlink_to(tmp_path)
    (out / "link").symlink_to(victim)
    before = set(tmp_path.rglob("*"))
    call("compress", "-d", archives, "-o", out, "--force", "--salvage", status=2)  # The link.
    call("compress", "-d", archives / "...ardm", "-o", out, status=2)
    assert {path.parent for path in set(tmp_path.rglob("*")) - before} == {out}
    assert (victim.read_text(), (out / "link").read_bytes()) == ("mine", b"../../victim")


CONFIGS = [
    ROOT / f"configs/{n}.yaml" for n in ("demo", "my_domains", "lm_small", "listops", "tune_lr")
]
KEYS = [(path, key) for path in CONFIGS for key in flatten(load_config(path).to_dict())]
SECTIONS = sorted({(path, key.rpartition(".")[0] or key) for path, key in KEYS})
ODD_VALUES = ("", "0", "-1", "1e999", "nan", "true", "[]", "{}", "[[1]]", "{a: 1}", "[null]", "\0")


@settings(max_examples=500)
@given(st.sampled_from(KEYS) | st.sampled_from(SECTIONS), st.sampled_from(ODD_VALUES) | st.text())
def test_any_override_is_refused_in_a_line_or_survives_being_saved(place, value):
    path, key = place
    try:
        config = load_config(path, [f"{key}={value}"])
    except ardm.UserError as error:
        assert "\n" not in str(error) or "\n" in value  # noqa: PT017
        return
    assert check_config(yaml.safe_load(to_yaml(config))) == config


@one_folder
@given(content=mutated([path.read_bytes() for path in CONFIGS]))
def test_a_mangled_config_file_loads_or_is_refused(content, tmp_path):
    (tmp_path / "c.yaml").write_bytes(content)
    try:
        assert load_config(tmp_path / "c.yaml").train.batch_size > 0
    except ardm.UserError as error:
        assert str(error).endswith((".", "?", "utf-8"))  # noqa: PT017


@one_folder
@given(
    lines=st.lists(st.text(st.characters(exclude_categories=("Cc", "Cs", "Cf")))),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_text_reads_the_same_however_it_is_saved(lines, encoding, ending, tmp_path):
    (tmp_path / "a.txt").write_bytes(ending.join(lines).encode(encoding))
    assert read_text(tmp_path / "a.txt") == "\n".join(lines)
