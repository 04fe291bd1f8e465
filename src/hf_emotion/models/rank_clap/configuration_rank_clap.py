"""The configuration of `EmotionRankClapModel`."""

from typing import Any

from transformers import AutoConfig, PreTrainedConfig
from transformers.configuration_utils import SubConfigSpec

from ...emotions import RATINGS
from ..speech_encoder.modeling_speech_encoder import cut_config, default_layers

CHOICES = {
    "audio_pooling": ("mean", "attentive"),
    "text_pooling": ("first", "mean"),
    "objective": ("rank", "cross_entropy", "supervised"),
}


class EmotionRankClapConfig(PreTrainedConfig):
    """The defaults are the paper's: WavLM with attentive statistics pooling, and RoBERTa's first token, to 512.

    Args:
        audio_config, text_config: a Whisper, wav2vec 2.0, HuBERT or WavLM config, and a text encoder's.
        audio_pooling: the "mean" over time of `layers`, or "attentive" statistics of the last of them.
        waveform_statistics: a mean and a deviation that take the place of levelling each clip.
        text_pooling: the "first" token or the "mean" of all.
        head_size: 0 projects with a linear layer and ReLU; more, through a hidden layer of that width.
        objective: "rank" (Rank-N-Contrast), "cross_entropy" or "supervised" (contrastive, by category).
        symmetric: whether Rank-N-Contrast also ranks the recordings for each text.
        dimensions: the ratings whose distances it ranks by.
        temperature: where the learned temperature starts.
        audio_source, text_source: the `name` and `revision` of each encoder's pretrained weights.
        heads_only: whether the saved weights leave both encoders out, to be loaded from their sources.
    """

    model_type = "emotion_rank_clap"
    sub_configs_defaults = {  # noqa: RUF012
        "audio_config": SubConfigSpec(config_class=AutoConfig, model_type="wavlm"),
        "text_config": SubConfigSpec(config_class=AutoConfig, model_type="roberta"),
    }

    audio_config: Any = None
    text_config: Any = None
    layers: Any = None
    audio_pooling: str = "attentive"
    waveform_statistics: Any = None
    text_pooling: str = "first"
    projection_dim: int = 512
    head_size: int = 0
    objective: str = "rank"
    symmetric: bool = False
    dimensions: Any = ("valence", "arousal")
    temperature: float = 1.0
    audio_source: Any = None
    text_source: Any = None
    heads_only: bool = False

    def __post_init__(self, **kwargs: Any) -> None:
        for name, valid in CHOICES.items():
            if getattr(self, name) not in valid:
                raise ValueError(f"Unknown {name} {getattr(self, name)!r}. The valid ones are: {', '.join(valid)}.")
        self.dimensions = list(self.dimensions)
        if self.dimensions not in (list(RATINGS[:2]), list(RATINGS)):
            raise ValueError(f"dimensions are valence and arousal, and then perhaps dominance; not {self.dimensions}.")
        super().__post_init__(**kwargs)
        attentive = self.audio_pooling == "attentive"
        usual = [self.audio_config.num_hidden_layers] if attentive else default_layers(self.audio_config)
        self.layers = sorted(set(self.layers or usual))
        self.audio_config = cut_config(self.audio_config, self.layers)

    @property
    def audio_size(self) -> int:
        return self.audio_config.hidden_size * (1 if self.audio_pooling == "attentive" else len(self.layers))
