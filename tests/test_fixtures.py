"""Files written by format version 1. They must decode for ever, so never regenerate them."""

import hashlib
import json

import imagecodecs
import pytest

from tests.support.inputs import png_chunks
from tests.support.processes import ROOT, call

FOLDER = ROOT / "tests/fixtures/v1"
DIGESTS = json.loads((FOLDER / "digests.json").read_text())


@pytest.mark.parametrize("name", DIGESTS)
def test_a_stored_archive_still_decodes(name, tmp_path):
    call("compress", "-d", FOLDER / f"{name}.ardm", "-o", tmp_path / name)
    content = (tmp_path / name).read_bytes()
    if name.endswith(".png"):
        content = repr((png_chunks(content), imagecodecs.png_decode(content).tolist())).encode()
    assert hashlib.sha256(content).hexdigest() == DIGESTS[name]
