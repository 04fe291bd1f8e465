"""The settings of a recogniser's training. The commands and the example script take their flags from here."""

from dataclasses import dataclass, field
from typing import Any

ARCHITECTURES = ("encoder",)
SCHEDULES: dict[str, dict[str, Any]] = {
    "head": {"epochs": 12, "batch_size": 64, "learning_rate": 1e-3},
    "ridge": {},
    "lora": {"epochs": 3, "batch_size": 8, "learning_rate": 2e-4},
    "full": {"epochs": 3, "batch_size": 8, "learning_rate": 1e-5},
}


def option(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass
class Recipe:
    """How to train a recogniser. The defaults are the recipe behind every published figure."""

    architecture: str = option("encoder", f"one of: {', '.join(ARCHITECTURES)}")
    encoder: str = option("openai/whisper-small", "a Whisper, wav2vec 2.0, HuBERT or WavLM model: Hub id or folder")
    layers: list[int] | None = option(None, "the layers to pool, from 1; by default the encoder's middle ones")
    tuning: str = option("head", "head or ridge (linear, in closed form) on a frozen encoder; lora or full tune it")
    augment: int = option(1, "copies of each training clip with another room, microphone, noise and line")
    precision: str = option("auto", "of the frozen encoder: auto, int8, bfloat16 or float32")
    epochs: float | None = option(None, "by default 12 for head, and 3 for lora and full")
    batch_size: int | None = option(None, "by default 64 for head, and 8 for lora and full")
    learning_rate: float | None = option(None, "by default 1e-3 for head, 2e-4 for lora and 1e-5 for full")
    lora_rank: int = option(8, "for lora")
    seed: int = option(0, "for splits, folds and Trainer")

    def __post_init__(self) -> None:
        for name, valid in {"architecture": ARCHITECTURES, "tuning": SCHEDULES}.items():
            if getattr(self, name) not in valid:
                raise ValueError(f"Unknown {name} {getattr(self, name)!r}. The valid ones are: {', '.join(valid)}.")
        if self.augment < 0 or min([self.lora_rank, *self.schedule.values()]) <= 0:
            raise ValueError("augment must be 0 or more; epochs, batch_size, learning_rate and lora_rank more than 0.")

    @property
    def schedule(self) -> dict[str, Any]:
        """The epochs, batch size and learning rate, with the tuning's defaults filled in."""
        defaults = SCHEDULES[self.tuning]
        return defaults | {name: getattr(self, name) for name in defaults if getattr(self, name) is not None}

    @property
    def tunes_encoder(self) -> bool:
        return self.tuning in ("lora", "full")
