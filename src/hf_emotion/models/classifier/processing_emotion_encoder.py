"""The feature extractor that the stock pipeline and `Trainer` scripts use."""

from typing import Any

import numpy as np
from transformers import BatchFeature, SequenceFeatureExtractor

from ...audio.reading import SAMPLING_RATE, read_audio
from ...audio.speech import speech_or_whole


class EmotionEncoderFeatureExtractor(SequenceFeatureExtractor):
    """Resamples clips, keeps their speech and pads them. The model does the rest, whatever its encoder."""

    model_input_names = ["input_values", "attention_mask"]  # noqa: RUF012

    def __init__(self, **kwargs: Any) -> None:
        fixed = {"feature_size": 1, "sampling_rate": SAMPLING_RATE, "padding_value": 0.0, "return_attention_mask": True}
        super().__init__(**(kwargs | fixed))

    def __call__(
        self, raw_speech: Any, sampling_rate: int, padding: bool | str = True, return_tensors: str | None = None
    ) -> BatchFeature:
        """`raw_speech` is one array of samples, or a list of them."""
        batched = isinstance(raw_speech, list | tuple) and len(raw_speech) > 0 and np.ndim(raw_speech[0]) > 0
        clips = [
            np.concatenate(speech_or_whole(read_audio({"raw": clip, "sampling_rate": sampling_rate})))
            for clip in (raw_speech if batched else [raw_speech])
        ]
        return self.pad(BatchFeature({"input_values": clips}), padding=padding, return_tensors=return_tensors)
