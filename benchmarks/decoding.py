"""Sampling 256 tokens from a language model, with the key-value cache and without.

  python -m benchmarks.decoding

The networks are those of the configs, with random weights, and no row stops early.
"""

import time
from pathlib import Path

import torch

from models.decoding import generate
from models.networks.language import LanguageModel
from tasks.language.settings import LanguageConfig
from tasks.registry import load_config
from utils.randomness import generator

_CONFIGS, _TOKENS = Path(__file__).parents[1] / "configs", 256


def _decode(
    model: LanguageModel, rows: int, cached: bool, length: int
) -> tuple[torch.Tensor, float]:
    rngs, start = [generator(0, row) for row in range(rows)], time.perf_counter()
    tokens = generate(
        model, [], rngs, length=length, temperature=1.0, top_k=20, end=None, cached=cached
    )
    return tokens, time.perf_counter() - start


def main() -> None:
    print("| Network | Rows | Uncached, s | Cached, s | Ratio |\n|---|---|---|---|---|")
    for name, rows in (("lm_small", 1), ("lm_small", 8), ("lm1b", 1)):
        config = load_config(_CONFIGS / f"{name}.yaml")
        assert isinstance(config, LanguageConfig)
        torch.manual_seed(0)
        model = LanguageModel(config.model, config.tokenizer.size, _TOKENS).eval()
        _decode(model, rows, True, 8)
        (plain, slow), (cached, quick) = (_decode(model, rows, c, _TOKENS) for c in (False, True))
        if not plain.equal(cached):
            raise SystemExit(f"The cache changed {name}'s tokens.")
        print(f"| `{name}` | {rows} | {slow:.2f} | {quick:.2f} | {slow / quick:.1f} |")


if __name__ == "__main__":
    main()
