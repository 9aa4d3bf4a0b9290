"""The config of the language-model task."""

from typing import Self

from pydantic import model_validator

from data.corpus import CorpusConfig, Length
from data.tokenizer import TokenizerConfig
from models.networks.language import LanguageModelConfig
from utils.config import Fraction, Natural, NonNegative, Positive, Section
from utils.training.settings import RunConfig


class LossConfig(Section):
    label_smoothing: Fraction = 0.0


class EvaluationConfig(Section):
    batch_size: Positive | None = None  # By default, the training micro-batch's.


class SamplingConfig(Section):
    prompts: tuple[str, ...] = ("I love to ",)
    temperature: NonNegative = 0.6
    top_k: Natural = 20
    max_tokens: Length = 50  # With the prompt.


class LanguageConfig(RunConfig):
    data: CorpusConfig = CorpusConfig()
    tokenizer: TokenizerConfig = TokenizerConfig()
    model: LanguageModelConfig = LanguageModelConfig()
    loss: LossConfig = LossConfig()
    evaluation: EvaluationConfig = EvaluationConfig()
    sampling: SamplingConfig = SamplingConfig()

    @model_validator(mode="after")
    def _has_no_classes(self) -> Self:
        if self.data.balanced:
            raise ValueError("Text has no labels to balance. Set data.balanced=false.")
        return self
