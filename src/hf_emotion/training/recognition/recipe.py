"""The settings of a recogniser's training. The commands and the example script take their flags from here."""

from dataclasses import dataclass, field
from typing import Any

from ...utils.options import check_choice

# The settings that only one architecture has.
ARCHITECTURES = {
    "encoder": ("encoder", "layers", "tuning", "lora_rank", "pooling", "rooms", "noises"),
    "bcnn": ("preset", "variant", "perturb", "decay"),
}
KEPT_SETTINGS = ("encoder", "layers", "pooling", "preset", "variant")  # those that an adapted model cannot change
HEAD_SCHEDULE = {"epochs": 12, "batch_size": 64, "learning_rate": 1e-3}
TUNINGS: dict[str, dict[str, Any]] = {
    "auto": HEAD_SCHEDULE,
    "head": HEAD_SCHEDULE,
    "ridge": {},
    "baseline": {},
    "lora": {"epochs": 3, "batch_size": 8, "learning_rate": 2e-4},
    "full": {"epochs": 3, "batch_size": 8, "learning_rate": 1e-5},
}
PERTURBATIONS = ("crop", "stretch", "warp", "mask", "tilt")
DECAYS = ("cosine", "exponential")
PRESETS: dict[str, dict[str, Any]] = {
    "small": {"epochs": 24, "batch_size": 16, "learning_rate": 5e-3, "decay": "cosine"},
    "medium": {"epochs": 24, "batch_size": 16, "learning_rate": 5e-3, "decay": "cosine"},
    "paper": {"epochs": 500, "batch_size": 40, "learning_rate": 1e-4, "decay": "exponential"},
}
BCNN_TUNING: dict[str, Any] = {"epochs": 12, "batch_size": 16, "learning_rate": 1e-4, "decay": "cosine"}


def option(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


def describe_settings(settings: dict[str, Any]) -> str:
    values = {name: " ".join(v) if isinstance(v, list | tuple) else v for name, v in settings.items()}
    return ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in values.items())


@dataclass
class Recipe:
    """How to train a recogniser. `hf-emotion train --help` describes each setting.

    Example:
        train_recognizer(load_corpus("my_clips.csv"), "my-model", Recipe(base_model="default"))
    """

    architecture: str = option(
        "encoder", "encoder puts light heads on a pretrained encoder; bcnn trains a whole small network"
    )
    encoder: str = option(
        "openai/whisper-small",
        "the pretrained Whisper, wav2vec 2.0, HuBERT or WavLM model, as a Hub id or a folder; "
        "whisper-small-5-layers is the bundled one, which needs no download",
    )
    layers: list[int] | None = option(None, "the encoder's layers to pool, counted from 1 (default: its middle ones)")
    tuning: str = option(
        "auto",
        "what is trained: ridge (linear, in closed form) or head (ridge and a small network) on a frozen encoder; "
        "lora or full to tune the encoder too; baseline for a model that scores speakers against their usual voice, "
        "from several corpora; auto is ridge for a small corpus and head for a large one",
    )
    augment: int | None = option(
        None, "the number of copies of each clip in another room and on another line (default: 1, and 0 for bcnn)"
    )
    precision: str = option(
        "auto", "the precision of the frozen encoder, or of the BCNN's training: auto, int8, bfloat16 or float32"
    )
    epochs: float | None = option(None, "the number of passes over the clips (default: the tuning's or the preset's)")
    batch_size: int | None = option(None, "the number of clips in a step (default: the tuning's or the preset's)")
    learning_rate: float | None = option(None, "the peak learning rate (default: the tuning's or the preset's)")
    lora_rank: int = option(8, "the rank of the adapters that the tuning lora trains")
    seed: int = option(0, "the seed of the splits, the folds and the training")
    preset: str = option("small", "the BCNN's size and schedule: small, medium or paper")
    variant: str = option("multi-head", "the BCNN's variant: cnn, bcnn, blstm, single-head, multi-head or residual")
    perturb: list[str] | None = option(
        None, f"random changes to the BCNN's training spectrograms: some of {', '.join(PERTURBATIONS)}"
    )
    decay: str | None = option(None, "how the BCNN's learning rate falls: cosine, with Muon, or exponential, with Adam")
    base_model: str | None = option(
        None, "adapt this recogniser rather than starting anew: default, default-tiny, a folder or a Hub id"
    )
    pooling: str | None = option(
        None,
        "what is pooled of each layer: the mean or mean-std of its output, or its feed-forward activations "
        "(default: activations for the bundled encoder; for others mean-std with auto or ridge, and otherwise mean)",
    )
    rooms: str | None = option(None, "a folder of room impulse responses for the augmented copies (default: synthetic)")
    noises: str | None = option(None, "a folder of recorded noises to mix into the augmented copies")

    def __post_init__(self) -> None:
        check_choice("architecture", self.architecture, ARCHITECTURES)
        check_choice("tuning", self.tuning, TUNINGS)
        check_choice("preset", self.preset, PRESETS)
        if self.decay:
            check_choice("decay", self.decay, DECAYS)
        for kind in self.perturb or ():
            check_choice("perturb", kind, PERTURBATIONS)
        for architecture, names in ARCHITECTURES.items():
            changed = [name for name in names if getattr(self, name) != getattr(Recipe, name)]
            if changed and architecture != self.architecture:
                raise ValueError(f"{changed[0]} is for the architecture {architecture}, not {self.architecture}.")
        fixed = [name for name in KEPT_SETTINGS if getattr(self, name) != getattr(Recipe, name)]
        if self.base_model and (fixed or self.tuning == "baseline"):
            raise ValueError(
                f"An adapted model keeps the {(fixed or ['baseline'])[0]} of {self.base_model}. Leave it out."
            )
        if self.augment is None:
            self.augment = int(self.architecture == "encoder")
        numbers = [value for value in self.schedule.values() if isinstance(value, int | float)]
        if self.augment < 0 or min([self.lora_rank, *numbers]) <= 0:
            raise ValueError("augment must be 0 or more; epochs, batch_size, learning_rate and lora_rank more than 0.")

    @property
    def schedule(self) -> dict[str, Any]:
        """The epochs, batch size and learning rate, with the defaults of the tuning or the preset filled in."""
        defaults = TUNINGS[self.tuning]
        if self.architecture == "bcnn":
            defaults = BCNN_TUNING if self.base_model else PRESETS[self.preset]
        return defaults | {name: getattr(self, name) for name in defaults if getattr(self, name) is not None}

    @property
    def summary(self) -> str:
        """The settings in words, for a model's card. The encoder, which may be a path, is not among them."""
        if self.base_model and not self.tunes_encoder:
            return describe_settings({"tuning": "a linear correction", "augment": self.augment, "seed": self.seed})
        names: tuple[str, ...] = ("tuning",)
        if self.architecture == "bcnn":
            names = ("perturb",) if self.base_model else ("preset", "variant", "perturb")
        settings = {name: getattr(self, name) for name in (*names, "augment", "seed")} | self.schedule
        return describe_settings({name: value for name, value in settings.items() if value is not None})

    @property
    def tunes_encoder(self) -> bool:
        return self.architecture == "bcnn" or self.tuning in ("lora", "full")


@dataclass
class DistillationRecipe:
    """How to shrink a recogniser into a BCNN. `hf-emotion distill --help` describes each setting.

    Example:
        distill_recognizer("my-model", load_corpus("calls/", labelled=False), "my-tiny", DistillationRecipe(epochs=20))
    """

    base_model: str | None = option(
        None, "the BCNN that the student starts from, as a folder or a Hub id (default: default-tiny)"
    )
    preset: str | None = option(None, "start from random weights instead, at this size: small, medium or paper")
    variant: str = option("residual", "with a preset, the BCNN's variant: residual, or one of the paper's five")
    epochs: int = option(10, "the number of passes over the windows of speech and their augmented copies")
    batch_size: int = option(32, "the number of windows in a step")
    learning_rate: float | None = option(None, "the peak learning rate (default: 0.001, or 0.003 with a preset)")
    balance: bool = option(True, "draw the windows so that each of the teacher's classes comes up about as often")
    augment: int = option(2, "the number of copies of each clip in another room and on another line")
    rooms: str | None = option(None, "a folder of room impulse responses for the augmented copies (default: synthetic)")
    noises: str | None = option(None, "a folder of recorded noises to mix into the augmented copies")
    seed: int = option(0, "the seed of the split and the training")

    def __post_init__(self) -> None:
        if self.preset:
            check_choice("preset", self.preset, PRESETS)
        if self.preset and self.base_model:
            raise ValueError(f"A student keeps the size of {self.base_model}. Leave out the preset.")
        if not self.preset and self.variant != DistillationRecipe.variant:
            raise ValueError(f"A student keeps the variant of {self.start}. Leave out the variant, or name a preset.")
        if self.augment < 0 or min(self.epochs, self.batch_size, self.rate) <= 0:
            raise ValueError("augment must be 0 or more; epochs, batch_size and learning_rate more than 0.")

    @property
    def start(self) -> str | None:
        """The model that the student starts from, or None if it starts from random weights."""
        return None if self.preset else self.base_model or "default-tiny"

    @property
    def rate(self) -> float:
        """The learning rate, with its default filled in."""
        if self.learning_rate is not None:
            return self.learning_rate
        return 1e-3 if self.start else 3e-3
