"""Two encoders and their projections into one space."""

import copy
import math
import os
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import AutoModel, PreTrainedModel
from transformers import initialization as init
from transformers.modeling_outputs import BaseModelOutputWithPooling
from transformers.utils import ModelOutput

from ..loading import Source, require_same_weights
from ..pretrained import WholeModel
from ..speech_encoder.attentive import AttentiveEncoder
from ..speech_encoder.clip_encoder import unpad
from ..speech_encoder.modeling_speech_encoder import SpeechEncoder
from . import losses
from .configuration_rank_clap import EmotionRankClapConfig
from .processing_rank_clap import EmotionRankClapProcessor
from .towers import load_audio_encoder, load_text_encoder, source_of, without_pooler

MAX_SCALE = 100
FEATURE_DROPOUT, HIDDEN_DROPOUT = 0.3, 0.1


@dataclass
class EmotionRankClapOutput(ModelOutput):
    """The logits are cosines divided by the temperature; the embeddings have unit length."""

    loss: Tensor | None = None
    logits_per_audio: Tensor | None = None
    logits_per_text: Tensor | None = None
    audio_embeds: Tensor | None = None
    text_embeds: Tensor | None = None


class Projection(nn.Module):
    """From an encoder's features, which it standardises, to unit vectors."""

    mean: Tensor
    scale: Tensor

    def __init__(self, size: int, config: EmotionRankClapConfig) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))
        self.layers = nn.Sequential(nn.Linear(size, config.projection_dim), nn.ReLU())
        if width := config.head_size:
            inner = nn.Linear(size, width), nn.GELU(), nn.Dropout(HIDDEN_DROPOUT)
            self.layers = nn.Sequential(nn.Dropout(FEATURE_DROPOUT), *inner, nn.Linear(width, config.projection_dim))

    def forward(self, features: Tensor) -> Tensor:
        standard = ((features - self.mean) / self.scale).to(next(self.parameters()).dtype)
        return nn.functional.normalize(self.layers(standard).float())


class EmotionRankClapModel(WholeModel):
    """EmotionRankCLAP (Chandra et al., 2025). A loaded model has its `processor`."""

    config_class = EmotionRankClapConfig
    base_model_prefix = "rank_clap"
    input_modalities = ("audio", "text")
    task = "speech-emotion-search"
    processor: Any = None

    def __init__(self, config: EmotionRankClapConfig) -> None:
        super().__init__(config)
        if not config.heads_only:
            self.audio_encoder = SpeechEncoder.from_config(config.audio_config, config.layers)
            if config.audio_pooling == "attentive":
                self.audio_encoder = AttentiveEncoder(
                    self.audio_encoder.backbone, config.layers, config.waveform_statistics
                )
            self.text_encoder = without_pooler(AutoModel.from_config(config.text_config))
        self.audio_projection = Projection(config.audio_size, config)
        self.text_projection = Projection(config.text_config.hidden_size, config)
        self.logit_scale = nn.Parameter(torch.tensor(-math.log(config.temperature)))
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear):
            init.normal_(module.weight, std=(3 * module.in_features) ** -0.5)
            if module.bias is not None:
                init.zeros_(module.bias)

    @classmethod
    def from_encoders_pretrained(
        cls,
        audio_encoder: str | os.PathLike[str],
        text_encoder: str | os.PathLike[str] = "distilbert/distilroberta-base",
        layers: list[int] | None = None,
        audio_pooling: str = "mean",
        **options: Any,
    ) -> Self:
        """Put new projections on pretrained encoders. `options` go to the config.

        `audio_encoder` is a speech model, one of our recognisers, or a dimensional WavLM checkpoint, which brings its
        own attentive pooling.
        """
        sources = {"audio_source": source_of(audio_encoder), "text_source": source_of(text_encoder)}
        audio = load_audio_encoder(Source(**sources["audio_source"]), layers, audio_pooling == "attentive")
        text = load_text_encoder(Source(**sources["text_source"]))
        if isinstance(audio, AttentiveEncoder):
            audio_pooling, options["waveform_statistics"] = "attentive", audio.statistics
        configs = {"audio_config": copy.deepcopy(audio.backbone.config), "text_config": copy.deepcopy(text.config)}
        options |= {"layers": audio.layers, "audio_pooling": audio_pooling, "heads_only": True}
        model = cls(EmotionRankClapConfig(**configs, **sources, **options))._attach(audio, text)
        model.processor = EmotionRankClapProcessor.from_pretrained(**sources["text_source"])
        return model

    def _complete(self, source: Source) -> None:
        self.processor = EmotionRankClapProcessor.from_pretrained(source.name, **source.arguments())
        if self.config.heads_only:
            self._attach(*self._pretrained_encoders(source.options))

    def save_pretrained(self, save_directory: str | os.PathLike[str], heads_only: bool = False, **kwargs: Any) -> None:
        """Write the model and its processor. `heads_only` leaves the encoders out."""
        if heads_only:
            for ours, pretrained in zip(
                (self.audio_encoder, self.text_encoder), self._pretrained_encoders({}), strict=True
            ):
                require_same_weights(ours, pretrained)
        if self.processor is not None and kwargs.get("is_main_process", True):
            self.processor.save_pretrained(save_directory, heads_only)
        self._save_weights(self.without_encoders() if heads_only else self, save_directory, **kwargs)

    def card_facts(self) -> dict[str, Any]:
        return {
            "summary": "An EmotionRankCLAP: it ranks recordings by a description of how they sound.",
            "base_models": [source["name"] for source in (self.config.audio_source, self.config.text_source) if source],
            "arguments": '"quiet and defeated", audio=["speech.wav"]',
        }

    def without_encoders(self) -> Self:
        """A model that shares these projections, and takes `audio_features` and `text_features` only."""
        config = copy.deepcopy(self.config)
        config.heads_only = True
        model = type(self)(config)
        for name in ("audio_projection", "text_projection", "logit_scale"):
            setattr(model, name, getattr(self, name))
        return model

    def encode_text(self, input_ids: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        """The text encoder's pooled features, before their projection."""
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        states = self.text_encoder(input_ids=input_ids, attention_mask=mask).last_hidden_state
        return (
            states[:, 0]
            if self.config.text_pooling == "first"
            else (states * mask[..., None]).sum(1) / mask.sum(1)[:, None]
        )

    def get_text_features(self, input_ids: Tensor, attention_mask: Tensor | None = None) -> BaseModelOutputWithPooling:
        """As in CLAP, `pooler_output` is the embedding."""
        return BaseModelOutputWithPooling(
            pooler_output=self.text_projection(self.encode_text(input_ids, attention_mask))
        )

    def get_audio_features(
        self, input_values: Tensor, audio_attention_mask: Tensor | None = None
    ) -> BaseModelOutputWithPooling:
        """As in CLAP, `pooler_output` is the embedding."""
        features = self.audio_encoder(unpad(input_values, audio_attention_mask))
        return BaseModelOutputWithPooling(pooler_output=self.audio_projection(features))

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        input_values: Tensor | None = None,
        audio_attention_mask: Tensor | None = None,
        audio_features: Tensor | None = None,
        text_features: Tensor | None = None,
        ratings: Tensor | None = None,
        text_ratings: Tensor | None = None,
        labels: Tensor | None = None,
    ) -> EmotionRankClapOutput:
        """
        Args:
            input_ids, attention_mask, input_values, audio_attention_mask: from the processor.
            audio_features, text_features: the encoders' cached outputs, in place of those.
            ratings: (recordings, dimensions). With it, text i describes recording i, and the loss is computed.
            text_ratings: (texts, dimensions), where further texts follow those of the recordings.
            labels: (recordings,) categories, for the supervised objective.
        """
        if audio_features is None and input_values is not None:
            audio_features = self.audio_encoder(unpad(input_values, audio_attention_mask))
        if text_features is None and input_ids is not None:
            text_features = self.encode_text(input_ids, attention_mask)
        if audio_features is None or text_features is None:
            raise ValueError("Pass both audio and text, or call get_audio_features or get_text_features.")
        audio, text = self.audio_projection(audio_features), self.text_projection(text_features)
        loss = None if ratings is None else self._loss(audio, text, ratings, text_ratings, labels)
        logits = self._logits(audio, text)
        return EmotionRankClapOutput(loss, logits, logits.T, audio, text)

    def _logits(self, audio: Tensor, text: Tensor) -> Tensor:
        return audio @ text.T * self.logit_scale.exp().clamp(max=MAX_SCALE)

    def _loss(self, audio: Tensor, text: Tensor, ratings: Tensor, text_ratings: Tensor | None, labels: Any) -> Tensor:
        gather, objective = losses.gather_rows if self.training else torch.clone, self.config.objective
        logits = self._logits(gather(audio), gather(text if objective == "rank" else text[: len(audio)]))
        if objective == "cross_entropy":
            return losses.symmetric_cross_entropy(logits)
        if objective == "supervised":
            if labels is None:
                raise ValueError("The supervised objective needs labels.")
            return losses.supervised_contrastive_loss(logits, gather(labels))
        distances = losses.label_distances(gather(ratings), gather(ratings if text_ratings is None else text_ratings))
        loss = losses.rank_n_contrast_loss(logits, distances)
        return (loss + losses.rank_n_contrast_loss(logits.T, distances.T)) / 2 if self.config.symmetric else loss

    def _pretrained_encoders(self, options: dict[str, Any]) -> tuple[SpeechEncoder, PreTrainedModel]:
        config = self.config
        if not (config.audio_source and config.text_source):
            raise ValueError("The config does not name both encoders, so the projections alone are not enough.")
        audio, text = (Source(**source, options=options) for source in (config.audio_source, config.text_source))
        return load_audio_encoder(audio, config.layers, config.audio_pooling == "attentive"), load_text_encoder(text)

    def _attach(self, audio: SpeechEncoder, text: PreTrainedModel) -> Self:
        self.audio_encoder, self.text_encoder = (part.to(self.logit_scale.device) for part in (audio, text))
        self.config.heads_only = False
        return self.eval()
