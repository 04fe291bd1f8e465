"""Emotion recognition with light heads over a pretrained speech encoder."""

import copy
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import AutoConfig, PreTrainedModel
from transformers import initialization as init
from transformers.utils import CONFIG_NAME, ModelOutput

from ...emotions import RATINGS
from ..loading import Source, require_all_weights, require_same_weights
from ..speech_encoder.modeling_speech_encoder import SpeechEncoder, unpad
from .configuration_emotion_encoder import EmotionEncoderConfig
from .heads import EmotionHeads, ccc_loss, class_loss
from .processing_emotion_encoder import EmotionEncoderFeatureExtractor


@dataclass
class EmotionOutput(ModelOutput):
    """`ratings` has a column for each of `config.ratings`; `embeddings` are the pooled features."""

    loss: Tensor | None = None
    logits: Tensor | None = None
    ratings: Tensor | None = None
    embeddings: Tensor | None = None


class EmotionEncoderForAudioClassification(PreTrainedModel):
    """A Whisper, wav2vec 2.0, HuBERT or WavLM encoder, pooled over time, with heads for emotions and ratings."""

    config_class = EmotionEncoderConfig
    base_model_prefix = "emotion_encoder"
    main_input_name = "input_values"
    input_modalities = ("audio",)
    supports_gradient_checkpointing = True

    def __init__(self, config: EmotionEncoderConfig) -> None:
        super().__init__(config)
        if not config.heads_only:
            self.encoder = SpeechEncoder.from_config(config.encoder_config, config.layers)
        self.heads = EmotionHeads(config.embedding_size, config.head_size, config.num_labels, len(config.ratings))
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, EmotionHeads):
            init.zeros_(module.feature_mean)
            init.ones_(module.feature_scale)
        elif isinstance(module, nn.Linear):
            init.normal_(module.weight, std=(3 * module.in_features) ** -0.5)
            init.zeros_(module.bias)

    @classmethod
    def from_encoder_pretrained(
        cls,
        encoder: str | os.PathLike[str],
        labels: Sequence[str],
        layers: Sequence[int] | None = None,
        ratings: Sequence[str] = (),
    ) -> Self:
        """Put untrained heads for `labels` and `ratings` on a pretrained encoder, from the Hub or a folder."""
        if unknown := [name for name in ratings if name not in RATINGS]:
            raise ValueError(f"Unknown ratings {unknown}. The valid ones are: {', '.join(RATINGS)}.")
        source = Source.of(encoder).pinned(CONFIG_NAME)
        config = EmotionEncoderConfig(
            encoder_config=AutoConfig.from_pretrained(source.name),
            encoder_name=source.name,
            encoder_revision=source.revision,
            layers=layers,
            ratings=ratings,
            id2label=dict(enumerate(labels)),
            label2id={label: index for index, label in enumerate(labels)},
            heads_only=True,
        )
        return cls(config)._attach_encoder()

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Any:
        """Load a complete checkpoint, or one that holds only heads and the name of its encoder."""
        wants_report = kwargs.pop("output_loading_info", False)
        model, report = super().from_pretrained(name, *args, output_loading_info=True, **kwargs)
        require_all_weights(name, report)
        if model.config.heads_only:
            model._attach_encoder(**Source.of(name, **kwargs).options)
        return (model, report) if wants_report else model

    def save_pretrained(self, save_directory: str | os.PathLike[str], heads_only: bool = False, **kwargs: Any) -> None:
        """Write a folder that the Auto classes and the pipelines load. `heads_only` leaves the encoder out."""
        if heads_only:
            require_same_weights(self.encoder, self._pretrained_encoder())
        if kwargs.get("is_main_process", True):
            EmotionEncoderFeatureExtractor().save_pretrained(save_directory)
        PreTrainedModel.save_pretrained(self.without_encoder() if heads_only else self, save_directory, **kwargs)

    def forward(
        self,
        input_values: Tensor | None = None,
        attention_mask: Tensor | None = None,
        pooled_features: Tensor | None = None,
        labels: Tensor | None = None,
        ratings: Tensor | None = None,
        sample_weights: Tensor | None = None,
    ) -> EmotionOutput:
        """
        Args:
            input_values, attention_mask: (batch, samples) at 16 kHz, from the feature extractor.
            pooled_features: cached `embeddings`, in place of the audio.
            labels: (batch,) class numbers; -100 where unknown.
            ratings: (batch, len(config.ratings)) on 0-1; NaN where unknown.
            sample_weights: (batch,) weights of the cross-entropy, with a mean of about 1.
        """
        if pooled_features is None:
            if input_values is None:
                raise ValueError("Pass either input_values or pooled_features.")
            pooled_features = self.encoder(unpad(input_values, attention_mask))
        logits, predicted = self.heads(pooled_features)
        smoothing = self.config.label_smoothing if self.training else 0.0
        losses = [] if labels is None else [class_loss(logits, labels, sample_weights, smoothing)]
        if ratings is not None and self.config.ratings:
            losses.append(self.config.rating_loss_weight * ccc_loss(predicted, ratings))
        loss = torch.stack(losses).sum() if losses else None
        predicted = predicted if self.config.ratings else None
        return EmotionOutput(loss=loss, logits=logits, ratings=predicted, embeddings=pooled_features)

    def _pretrained_encoder(self, **hub_options: Any) -> SpeechEncoder:
        config = self.config
        if config.encoder_name is None:
            raise ValueError("The config has no encoder_name to load the encoder from, so heads alone are not enough.")
        hub_options |= {"revision": config.encoder_revision, "dtype": self.heads.linear.weight.dtype}
        # The attention kernel is chosen anew: the outer model's says nothing about what this encoder supports.
        encoder_config = type(config.encoder_config).from_dict(config.encoder_config.to_dict())
        return SpeechEncoder.from_pretrained(config.encoder_name, encoder_config, config.layers, **hub_options)

    def _attach_encoder(self, **hub_options: Any) -> Self:
        self.encoder = self._pretrained_encoder(**hub_options).to(self.heads.feature_mean.device)
        self.config.heads_only = False
        return self.eval()

    def without_encoder(self) -> Self:
        """A model that shares these heads and takes `pooled_features` only."""
        config = copy.deepcopy(self.config)
        config.heads_only = True
        model = type(self)(config)
        model.heads = self.heads
        return model
