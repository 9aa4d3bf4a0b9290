import json
import math
import pickle
import shutil
from contextlib import closing

import numpy as np
import pytest
import torch

from data.corpus import CorpusConfig
from data.tokenizer import Tokenizer, TokenizerConfig, train_tokenizer
from data.tokens import find_rows, packed_row
from tasks.registry import build_task, load_config, prepare_run
from tests.support.processes import ROOT, call, script, torchrun
from tests.support.runs import assert_same_run, make_trainer, newest, rows, train
from tests.support.writing import prose, write_corpus


@pytest.fixture
def config(tmp_path):
    return write_corpus(tmp_path)


def make_task(config, *overrides):
    settings, folder = load_config(config, overrides), config.parent / "run"
    prepare_run(settings, folder)
    return build_task(settings, workdir=folder)


def test_packing():
    tokens = np.array([5, 6, 2, 7, 2, 8, 9, 2], np.uint16)
    assert find_rows(tokens, 6, True, False).tolist() == [[0, 5], [5, 8]]
    assert {name: row.tolist() for name, row in packed_row(tokens[:5], 6).items()} == {
        "targets": [5, 6, 2, 7, 2, 0],
        "inputs": [0, 5, 6, 0, 7, 0],
        "segments": [1, 1, 1, 2, 2, 0],
        "positions": [0, 1, 2, 0, 1, 0],
    }


def test_a_long_text_is_split_or_dropped():
    tokens = np.array([5, 2, *[7] * 8, 2, 6, 2], np.uint16)
    assert find_rows(tokens, 4, True, False).tolist() == [[0, 2], [2, 6], [6, 10], [10, 13]]
    assert find_rows(tokens, 4, True, True).tolist() == [[0, 2], [11, 13]]
    assert find_rows(tokens[2:11], 4, False, True).shape == (0, 2)


def test_a_lossless_tokenizer_keeps_and_counts_every_byte():
    tokenizer = Tokenizer(train_tokenizer(prose().splitlines(), TokenizerConfig(size=290)), "")
    for text in ("  the  cat\tsat ", "\ufb01 \u65e5\u672c \U0001f600", "a\u2581b <unk> </s>"):
        tokens = tokenizer.encode(text + "\n")
        assert tokens.index(2) == len(tokens) - 1
        assert tokenizer.decode(tokens) == text
        assert tokenizer.byte_lengths()[tokens].sum() == len(text.encode()) + 1
    assert tokenizer.decode([265, 2, 267]) == tokenizer.decode([265]) != ""
    assert tokenizer.decode([265, 266, 267]) == "".join(
        tokenizer.decode([t]) for t in (265, 266, 267)
    )


@pytest.mark.parametrize("held_out", range(50, 56))
def test_the_splits_cut_the_text_at_bytes_and_lose_nothing(tmp_path, held_out):
    text = "\u65e5\u672c\u8a9e" * 40 + "\n"
    for name in ("a.txt", "b.md"):
        (tmp_path / name).write_text(text[:-1])
    corpus = CorpusConfig(root=str(tmp_path), held_out=held_out, validation_bytes=31)
    parts = ["".join(corpus.lines(split)) for split in ("train", "validation", "test")]
    assert "".join(parts) == 2 * text
    assert held_out <= len(parts[2].encode()) < held_out + 3


@pytest.mark.parametrize("context", ["line", "continuous"])
def test_evaluation_scores_each_token_once_and_counts_each_byte(config, context):
    task = make_task(config, f"data.context={context}", "data.held_out=600", "data.length=31")
    batches = list(task.evaluation_batches("test", range(task.count("test")), 5))
    targets = torch.cat([batch["targets"].flatten() for batch in batches])
    tail = prose().encode()[-600:].decode()
    assert targets[targets != 0].tolist() == task.tokenizer.encode(tail)
    torch.nn.init.zeros_(task.model.output.weight)  # Every token now costs log2(290).
    scores = [task.score(task.model.eval(), batch)["bits_per_byte"] for batch in batches]
    bits, size = (sum(part).item() for part in zip(*scores, strict=True))
    assert (bits, size) == (pytest.approx(targets.count_nonzero().item() * math.log2(290)), 600)


def test_the_one_billion_word_layout_and_the_shapes_of_its_streams(tmp_path):
    root = tmp_path / "1-billion-word-language-modeling-benchmark-r13output"
    for seed, name in enumerate(
        ["training-monolingual.tokenized.shuffled/news.en-00001-of-00100"]
        + [f"heldout-monolingual.tokenized.shuffled/news.en.heldout-0000{n}-of-00050" for n in "01"]
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(prose(seed=seed))
    task = make_task(
        shutil.copy(ROOT / "configs/lm1b.yaml", tmp_path / "lm1b.yaml"),
        *(f"data.root={tmp_path}", "tokenizer.size=32", "tokenizer.training_characters=1000"),
        *("data.length=32", "data.eval_length=48", "train.batch_size=2", "evaluation.batch_size=4"),
    )
    assert task.model.embedding.num_embeddings == 32
    assert task.batches()(0, range(2))["inputs"].shape == (2, 32)
    first = next(task.evaluation_batches("test", range(9), 1))
    assert first["inputs"].shape == (4, 48)
    kept = [line for line in prose(seed=1).splitlines() if 0 < len(line) < 99]
    assert [task.tokenizer.decode(row) for row in first["targets"].tolist()] == kept[:4]
    assert task.count("test") == len(kept)
    assert (
        task.score(task.model, first)["bits_per_byte"][1] == len("\n".join(kept[:4]).encode()) + 1
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_text_reads_the_same_however_it_was_saved(config, encoding):
    clean = make_task(config).describe_data()
    (config.parent / "text.txt").write_bytes(prose().replace("\n", "\r\n").encode(encoding))
    assert make_task(config).describe_data() == clean


def test_the_corpus_is_tokenised_once_and_workers_map_it_themselves(config, monkeypatch):
    make_task(config)
    monkeypatch.setattr(CorpusConfig, "lines", pytest.fail)
    task = make_task(config, "data.context=continuous")
    batches = task.batches()
    first = batches(3, range(4))
    assert len(pickle.dumps(batches.rows)) < 1000
    torch.testing.assert_close(pickle.loads(pickle.dumps(batches))(3, range(4)), first)


def test_a_resumed_run_equals_an_unbroken_one(config, tmp_path):
    train(tmp_path / "a", config=config)
    train(tmp_path / "b", config=config, until=3)
    train(tmp_path / "b", config=config)
    assert_same_run(tmp_path / "a", tmp_path / "b")
    last = rows(tmp_path / "a")[-1]
    for prefix in ("", "eval_"):
        loss = float(last[f"{prefix}loss"])
        assert float(last[f"{prefix}perplexity"]) == pytest.approx(math.exp(loss))
    assert (tmp_path / "a/samples/step-00000008/samples.txt").read_text().startswith("I love to")


def test_the_scripts_with_an_outside_tokenizer_and_a_moved_run(config, tmp_path):
    outside = tmp_path / "pieces.model"
    command = ("train", "--config", config, f"tokenizer.vocab_path={outside}", "--workdir")
    script(*command, tmp_path / "first", launcher=torchrun())
    assert "Training a tokenizer" not in call(*command, tmp_path / "second").stderr
    outside.unlink()
    run = ("--workdir", shutil.move(tmp_path / "first", tmp_path / "moved"))
    report = json.loads(script("evaluate", *run, "--json").stdout)
    assert report["perplexity"] < 290
    other = json.loads(call("evaluate", *run, "--json", "--data", tmp_path / "text.txt").stdout)
    assert other["examples"] > 5 * report["examples"]
    (tmp_path / "text.txt").unlink()
    prompt = ("--prompt", "a dog\nthe cat ", "--top-k", 5, "--temperature", 2)
    several = script("sample", *run, *prompt, "--num", 3).stdout
    assert several.count("a dog\nthe cat") == 3
    assert several.startswith(call("sample", *run, *prompt).stdout)
    for options, message in (
        (("--prompt", "cat " * 40), "prompt is too long"),
        (("--max-tokens", 33), "at most 32"),
        (("--budget", 5), "does not apply"),
    ):
        assert message in call("sample", *run, *options, status=2).stderr
    other = train_tokenizer(prose().splitlines(), TokenizerConfig(size=285))
    (tmp_path / "moved/sentencepiece_model").write_bytes(other)
    assert "not the tokenizer" in call("sample", *run, status=1).stderr


def test_mistakes_are_named_and_a_corrected_command_works(config, tmp_path):
    command = ("train", "--config", config, "--workdir", tmp_path / "run")
    for override, message in (
        ("tokenizer.size=30000", "too large for this corpus. Set tokenizer.size="),
        ("tokenizer.size=20", "too small"),
        (f"tokenizer.vocab_path={config}", "not a SentencePiece model"),
        (f"sampling.prompts=[{'cat ' * 40}]", "prompt is too long"),
        ("data.source=lm1b", "One Billion Word"),
    ):
        assert message in call(*command, override, status=2).stderr
    assert "Training a tokenizer of 285" in call(*command, "tokenizer.size=285").stderr


def test_a_run_outlives_its_text_and_a_changed_text_is_noticed(config, tmp_path):
    with closing(make_trainer(config=config, workdir=tmp_path / "run")) as trainer:
        trainer.reset(tmp_path / "run")
        (tmp_path / "text.txt").unlink()
        trainer.run()
    assert newest(tmp_path / "run")["step"] == 8
    (tmp_path / "text.txt").write_text(prose(60))
    assert "data has changed" in call("evaluate", "--workdir", tmp_path / "run").stderr


def test_weights_keep_their_tokenizer(config, tmp_path):
    train(tmp_path / "a", config=config)
    original = (tmp_path / "a/sentencepiece_model").read_bytes()
    (tmp_path / "text.txt").write_text(prose(seed=5))
    command = ("train", "--config", config, "--workdir")
    call(*command, tmp_path / "b", f"train.init_checkpoint={tmp_path}/a/weights.safetensors")
    shutil.rmtree(tmp_path / "a/checkpoints")
    call(*command, tmp_path / "a", status=2)
    assert {(tmp_path / name / "sentencepiece_model").read_bytes() for name in "ab"} == {original}
    said = call(*command, tmp_path / "b", f"tokenizer.vocab_path={config}", status=2).stderr
    assert "another tokenizer" in said


def test_a_run_inside_the_corpus_adds_nothing_to_it(config, tmp_path):
    train(tmp_path / "run", f"data.root={tmp_path}", config=config)
    assert list(tmp_path.glob("run/samples/*/*.txt"))
    assert CorpusConfig(root=str(tmp_path)).files("test") == [tmp_path / "text.txt"]


def test_utf8_that_was_cut_short_is_not_taken_for_windows_1252(config, tmp_path):
    (tmp_path / "text.txt").write_bytes((prose() + "café").encode()[:-1])
    said = call("train", "--config", config, "--workdir", tmp_path / "run", status=2).stderr
    assert "UTF-8, except in line 121" in said
