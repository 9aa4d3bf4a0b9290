import json
import math
import pickle
import statistics
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from data.listops.expressions import SYMBOLS, Expression, GeneratorConfig, _apply, generate
from data.listops.files import export, parse, read_tsv, to_source
from tests.support.processes import ROOT, call, script
from utils.errors import UserError

OPERATORS = {
    "[MIN": min,
    "[MAX": max,
    "[MED": lambda values: math.floor(statistics.median(values)),
    "[SM": lambda values: sum(values) % 10,
}
SMALL = {"min_length": 4, "max_length": 30, "train": 60, "validation": 9, "test": 40}
CLEAN = "Source\tTarget\n( ( ( [MAX 2 ) 9 ) ] )\t9\n[SM 7 8 ]\t5\n"


def evaluate(words):
    """By recursive descent, apart from the generator. Returns the value and the depth."""
    word = next(words)
    if word not in OPERATORS:
        return None if word == "]" else (int(word), 1)
    values, depths = zip(*iter(lambda: evaluate(words), None), strict=True)
    assert 2 <= len(values) <= 10
    return OPERATORS[word](values), 1 + max(depths)


def listops(*arguments):
    command = [sys.executable, "-m", "data.listops", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_known_values():
    for source, value in (("[MED 1 2 ]", 1), ("[SM 7 8 ]", 5), ("[MAX 2 [MIN 4 7 ] 0 ]", 4)):
        assert evaluate(iter(source.split()))[0] == value
    assert [_apply(op, np.array(args)) for op, args in ((13, [1, 2]), (14, [7, 8]))] == [1, 5]
    assert len(parse("[MAX 2 [MIN 4 7 ] 0 ]", "4").tokens) == 8
    assert to_source(bytes([12, 3, 10, 15])) == "( ( ( [MAX 2 ) 9 ) ] )"
    nested = parse("[MAX 2 [MIN 4 7 ] ]", "4").tokens
    assert to_source(nested) == "( ( ( [MAX 2 ) ( ( ( [MIN 4 ) 7 ) ] ) ) ] )"


def test_an_independent_evaluator_confirms_full_size_expressions():
    drawn = [e for _, e in generate(GeneratorConfig(train=1000, validation=1, test=1))]
    values, depths = zip(
        *(evaluate(iter([SYMBOLS[t] for t in e.tokens])) for e in drawn), strict=True
    )
    assert list(values) == [e.label for e in drawn]
    lengths = [len(e.tokens) for e in drawn]
    assert (max(depths), len(set(drawn))) == (10, 1002)
    assert 500 < min(lengths) < max(lengths) < 2000
    assert np.mean(lengths) == pytest.approx(1035, abs=45)


def test_too_few_distinct_expressions_is_an_error_not_a_hang():
    with pytest.raises(UserError, match="Only 400 distinct"):
        list(generate(GeneratorConfig(min_length=3, max_length=5)))


def test_export(tmp_path):
    export(tmp_path / "x", [Expression(bytes([12, 3, 10, 15]), 9), Expression(b"\1" * 2020, 0)])
    short, long = pickle.loads((tmp_path / "x").read_bytes())
    assert short["input_ids_0"].tolist() == [12, 3, 10, 15] + [0] * 2044
    assert long["input_ids_0"].tolist() == [1] * 2000 + [0] * 48
    assert (short["input_ids_0"].dtype, short["label"].dtype, short["label"]) == ("i4", "i4", 9)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(" ", "\xa0").encode("cp1252"),
        ("\n" + CLEAN.lower().replace("\n", "\n\t\n\n")).encode(),
        b'"TARGET"\tid\t"Source "\n9\ta\t"[MAX 2 9 ]"\n5.0\tb\t[SM 7 8 ]',
    ],
)
def test_a_tsv_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "x.tsv").write_bytes(content)
    expected = [(bytes([12, 3, 10, 15]), 9), (bytes([14, 8, 9, 15]), 5)]
    assert list(read_tsv(tmp_path / "x.tsv")) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: the header"),
        (CLEAN.replace("\t", ","), "with a tab"),
        (CLEAN + "[AVG 1 2 ]\t1", r"line 4: '\[AVG' is not"),
        (CLEAN + "[MIN 1 2\t1", "not one whole"),
        (CLEAN + "[MIN 1 2 ] 3\t1", "not one whole"),
        (CLEAN + "[MIN 1 2 ]\t12", "not a digit"),
        (CLEAN + "[MIN 1 2 ] 1", "column is missing"),
    ],
)
def test_a_bad_tsv_names_the_line_and_the_cause(tmp_path, content, message):
    (tmp_path / "x.tsv").write_text(content)
    with pytest.raises(UserError, match=message):
        list(read_tsv(tmp_path / "x.tsv"))


def test_generate_export_train_and_evaluate(tmp_path):
    settings = [f"{key}={value}" for key, value in SMALL.items()]
    assert listops("generate", tmp_path, *settings).returncode == 0
    assert "--force" in listops("generate", tmp_path, *settings).stderr
    assert "listops.dev.pickle: 9 examples" in listops("export", tmp_path).stdout
    test = pickle.loads((tmp_path / "listops.test.pickle").read_bytes())
    pairs = Counter((example["input_ids_0"][0], example["label"]) for example in test)
    best = sum(max(pairs[root, label] for label in range(10)) for root in range(11, 15))

    reports, config = [], ROOT / "configs/listops_small.yaml"
    for name, source in (("read", f"data.root={tmp_path}"), ("drawn", f"data.generate={SMALL}")):
        run = ("--workdir", tmp_path / name)
        said = call("train", "--config", config, *run, source, "train.steps=3")
        assert "root_baseline" in said.stdout
        reports.append(json.loads(script("evaluate", *run, "--json").stdout))
    assert reports[0] == reports[1]
    assert reports[0]["root_baseline"] == best / 40
