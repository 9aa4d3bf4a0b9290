"""The causal language model as a task of the training loop."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from data.examples import SPLITS
from data.samplers import EpochSampler
from data.tokens import Rows, TokenFile
from losses.language import LanguageObjective, perplexity, score_tokens
from models.networks.language import LanguageModel
from tasks.language.files import load_tokenizer, tokenised
from tasks.language.sampling import Writer
from tasks.language.settings import LanguageConfig
from utils.errors import UserError
from utils.files import write_text
from utils.randomness import generator
from utils.training.task import Batch, Batches, Ratio, Task, collate


@dataclass
class TrainingBatches:
    rows: Rows
    sampler: EpochSampler
    batch_size: int
    seed: int

    def __call__(self, step: int, positions: range) -> Batch:
        places = (step * self.batch_size + position for position in positions)
        return collate(
            [self.rows.read(self.sampler[p], generator(self.seed, "window", p)) for p in places]
        )


class LanguageTask(Task):
    config: LanguageConfig
    model: LanguageModel

    def __init__(
        self, config: LanguageConfig, stored_data: dict[str, Any] | None, folder: Path
    ) -> None:
        self.config, self.corpus, self._cache_folder = config, config.data, folder
        self.tokenizer = load_tokenizer(folder, (stored_data and stored_data["tokenizer"]) or None)
        self._eval_length = config.data.eval_length or config.data.length
        self.longest = max(config.data.length, self._eval_length)
        self.model = LanguageModel(config.model, self.tokenizer.size, self.longest)
        self.objective = LanguageObjective(self.model, config.loss.label_smoothing)
        self._byte_lengths = torch.from_numpy(self.tokenizer.byte_lengths())
        self._files: dict[str, TokenFile] = {}
        self._rows: dict[tuple[str, bool], Rows] = {}

    def _file(self, split: str) -> TokenFile:
        """Looked up once: the text may change under a run, but its tokens do not."""
        if split not in self._files:
            self._files[split] = tokenised(self.corpus, split, self.tokenizer, self._cache_folder)
        return self._files[split]

    def add_text(self, path: Path, scratch: Path) -> None:
        """Make all of another text the split `all`, with nothing dropped."""
        self.corpus = self.corpus.at(path).model_copy(update={"long_texts": "split"})
        self._files["all"] = tokenised(self.corpus, "all", self.tokenizer, scratch)

    def rows(self, split: str, training: bool = False) -> Rows:
        if (split, training) not in self._rows:
            self._rows[split, training] = Rows(
                self._file(split),
                self.corpus.length if training else self._eval_length,
                continuous=self.corpus.context == "continuous",
                training=training,
                drop_long=self.corpus.long_texts == "drop",
            )
        return self._rows[split, training]

    def describe_data(self) -> dict[str, Any]:
        fingerprints = {split: self._file(split).facts["fingerprint"] for split in SPLITS}
        return {"tokenizer": self.tokenizer.fingerprint, "fingerprint": fingerprints}

    def count(self, split: str) -> int:
        return len(self.rows(split))

    def steps_per_epoch(self, batch_size: int) -> int:
        return max(1, len(self.rows("train", training=True)) // batch_size)

    def check_length(self, total_steps: int) -> None:
        if self.config.train.sample_every > 0:  # A prompt that is too long fails now, not later.
            for prompt in self.config.sampling.prompts:
                self.writer(self.model).encode(prompt)

    def training_data(self) -> str:
        return f"{len(self._file('train').tokens):,} tokens"

    def batches(self) -> Batches:
        rows, seed = self.rows("train", training=True), self.config.seed
        if not len(rows):
            raise UserError(
                f"Every training text is longer than {self.corpus.length} tokens. "
                "Set data.long_texts=split, or raise data.length."
            )
        return TrainingBatches(
            rows, EpochSampler(len(rows), seed), self.config.train.batch_size, seed
        )

    def evaluation_batches(self, split: str, indices: Sequence[int], size: int) -> Iterator[Batch]:
        rows, size = self.rows(split), self.config.evaluation.batch_size or size
        for start in range(0, len(indices), size):
            yield collate([rows.read(index) for index in indices[start : start + size]])

    def score(self, model: nn.Module, batch: Batch) -> dict[str, Ratio]:
        used = int(batch["targets"].any(dim=0).nonzero().max()) + 1  # The rest is all padding.
        _, scores = score_tokens(model, {name: rows[:, :used] for name, rows in batch.items()}, 0.0)
        size = self._byte_lengths[batch["targets"].cpu()].sum()
        return scores | {"bits_per_byte": (scores["loss"][0] / math.log(2), size)}

    def summarise(self, means: dict[str, float], examples: int) -> dict[str, float]:
        return self.summarise_training(means)

    def summarise_training(self, means: dict[str, float]) -> dict[str, float]:
        return means | {"perplexity": perplexity(means["loss"])} if means else means

    def writer(self, model: nn.Module, **changes: Any) -> Writer:
        assert isinstance(model, LanguageModel)
        settings = self.config.sampling
        length = min(settings.max_tokens, self.longest)
        settings = settings.model_copy(update={"max_tokens": length} | changes)
        return Writer(
            model, self.tokenizer, settings, self.longest, self.corpus.context == "continuous"
        )

    def illustrate(self, model: nn.Module, folder: Path) -> list[Path]:
        writer, path = self.writer(model), folder / "samples.txt"
        texts = (writer.write(p, 1, self.config.seed)[0] for p in self.config.sampling.prompts)
        write_text(path, "\n\n".join(texts) + "\n")
        return [path]
