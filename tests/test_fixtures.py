"""What each release stored and offered. It must work for ever, so never rewrite these files."""

import json
import shutil

import pytest

from tests.support.archives import content_digest
from tests.support.interface import offered
from tests.support.processes import ROOT, call
from tests.support.runs import newest, rows

FIXTURES = ROOT / "tests/fixtures"


def each(pattern):
    paths = sorted(FIXTURES.glob(f"v*/{pattern}"))
    return pytest.mark.parametrize("path", paths, ids=[str(p.relative_to(FIXTURES)) for p in paths])


@each("files/*.ardm")
def test_a_stored_archive_still_decodes(path, tmp_path):
    call("compress", "-d", path, "-o", tmp_path)
    expected = json.loads((path.parents[1] / "digests.json").read_text())[path.stem]
    assert content_digest(path.stem, (tmp_path / path.stem).read_bytes()) == expected


@each("runs/*")
def test_a_stored_run_still_scores_the_same_and_resumes(path, tmp_path):
    run = shutil.copytree(path, tmp_path / "here") / "run"
    config = run / "config.yaml"
    config.write_text(config.read_text().replace("/moved", str(run.parent)))
    figures = json.loads(call("evaluate", "--workdir", run, "--json").stdout)
    stored = json.loads((path / "figures.json").read_text())
    assert figures["split"] == stored.pop("split")
    assert {name: figures[name] for name in stored} == pytest.approx(stored, rel=1e-3, abs=1e-4)
    before, steps = rows(run), f"train.steps={stored['step'] + 3}"
    call("train", "--config", shutil.copy(config, tmp_path), "--workdir", run, steps)
    assert newest(run)["step"] == stored["step"] + 3
    assert [row["loss"] for row in rows(run)][: len(before)] == [row["loss"] for row in before]


@each("interface.txt")
def test_all_that_was_offered_still_is(path):
    assert set(path.read_text().splitlines()) - set(offered()) == set()
