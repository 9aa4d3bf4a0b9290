"""The data sources, by the name that `data.source` gives them."""

from data.arrays import ArraysConfig
from data.demo_digits import DemoDigitsConfig
from data.pictures import PicturesConfig
from data.recordings import RecordingsConfig
from data.settings import SourceConfig
from data.speech_commands import SpeechCommandsConfig
from data.texts import TextsConfig
from data.vision import Cifar10Config, MnistConfig, SvhnConfig, UspsConfig

SOURCES: dict[str, type[SourceConfig]] = {
    "arrays": ArraysConfig,
    "cifar10": Cifar10Config,
    "demo_digits": DemoDigitsConfig,
    "mnist": MnistConfig,
    "pictures": PicturesConfig,
    "recordings": RecordingsConfig,
    "speech_commands": SpeechCommandsConfig,
    "svhn": SvhnConfig,
    "texts": TextsConfig,
    "usps": UspsConfig,
}
