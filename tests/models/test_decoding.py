import numpy as np
import pytest
import torch

from data.tokens import packed_row
from models.ardm.distributions import Categorical
from models.decoding import generate, keep_top
from models.networks.language import LanguageModel, LanguageModelConfig
from models.networks.sequence_classifier import SequenceClassifier, SequenceClassifierConfig
from utils.training.task import collate

SMALL = {"width": 16, "layers": 2, "heads": 2, "mlp": 16}


@pytest.fixture(
    params=[{}, {"positions": "rotary", "logits_via_embedding": True}, {"positions": "learned"}]
)
def model(request):
    torch.manual_seed(0)
    return LanguageModel(LanguageModelConfig(**SMALL | request.param), 10, 40).eval()


def draw(model, prompt=(5, 6), **options):
    rngs = [np.random.default_rng(row) for row in range(6)]
    options = {"length": 40, "temperature": 2.0, "top_k": 6, "end": None} | options
    return generate(model, prompt, rngs, **options)


def test_packed_or_alone_the_logits_are_the_same(model):
    def logits(tokens):
        row = collate([packed_row(np.array(tokens), 8)])
        return model(row["inputs"], row["segments"], row["positions"])[0, : len(tokens)]

    alone = torch.cat([logits([5, 6, 2]), logits([7, 8, 9, 2])])
    torch.testing.assert_close(logits([5, 6, 2, 7, 8, 9, 2]), alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize("prompt", [(), (5, 6)])
def test_the_cache_changes_no_token(model, prompt):
    cached = draw(model, prompt)
    assert cached.equal(draw(model, prompt, cached=False))
    assert len(cached.unique(dim=0)) == 6


def test_temperature_0_is_greedy(model):
    row = draw(model, temperature=0.0, top_k=99)[0]
    likeliest = model(torch.cat([torch.tensor([0]), row[:-1]])[None])[0].argmax(dim=1)
    assert row.tolist() == [5, 6, *likeliest[2:].tolist()]


def test_a_finished_row_emits_padding(model):
    endless, ended = (draw(model, top_k=0, temperature=9.0, end=end) for end in (None, 2))
    after = (endless == 2).cumsum(dim=1) - (endless == 2).long() > 0
    assert after.any()
    assert ended.equal(endless.masked_fill(after, 0))


def test_top_k_then_temperature():
    logits = keep_top(torch.tensor([2.0, 1, 0]), 2).expand(100_000, 3)
    uniform = torch.linspace(0, 1, 100_001, dtype=torch.float64)[:-1, None].expand(-1, 2)
    shares = Categorical(logits).sample(uniform, 0.5).bincount(minlength=3) / 100_000
    assert shares.tolist() == pytest.approx([0.880797, 0.119203, 0], abs=1e-5)


@pytest.mark.parametrize("pooling", ["first", "mean"])
def test_the_sequence_classifier_ignores_padding_and_reads_the_end(pooling):
    config = SequenceClassifierConfig(**SMALL, pooling=pooling, positions="learned")
    model = SequenceClassifier(config, 16, 6, 10).eval()
    padded, other = model(torch.tensor([[12, 3, 10, 15, 0, 0], [12, 3, 10, 14, 0, 0]]))
    torch.testing.assert_close(padded, model(torch.tensor([[12, 3, 10, 15]]))[0])
    assert not torch.allclose(padded, other, atol=1e-4)
