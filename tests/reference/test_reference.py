"""The formats' pages are enough to decode the stored samples."""

import json
from pathlib import Path

import pytest

from tests.reference.container import decode
from tests.support.archives import content_digest

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures/v1"
ARCHIVES = sorted(
    path for path in FIXTURES.glob("files/*.ardm") if not path.name.startswith("guarded-")
)


@pytest.mark.parametrize("path", ARCHIVES, ids=lambda path: path.stem)
def test_a_decoder_written_from_the_pages_reads_the_sample(path):
    digests = json.loads((FIXTURES / "digests.json").read_text())
    decoded = decode(path.read_bytes(), ROOT / "models/pretrained")
    assert content_digest(path.stem, decoded) == digests[path.stem]
