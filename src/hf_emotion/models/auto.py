"""Telling from a checkpoint's files which of our models it is."""

import json
import os
from typing import Any

from .codec_tts.modeling_codec_tts import CodecTtsForConditionalGeneration
from .loading import Source

SYNTHESIZERS = {model.config_class.model_type: model for model in (CodecTtsForConditionalGeneration,)}


def model_type(name: str | os.PathLike[str], **kwargs: Any) -> str | None:
    config = Source.of(name, **kwargs).find("config.json")
    return json.loads(config.read_bytes()).get("model_type") if config else None


def is_synthesizer(name: str | os.PathLike[str]) -> bool:
    return model_type(name) in SYNTHESIZERS


def load_synthesizer(name: str | os.PathLike[str], **kwargs: Any) -> Any:
    """Load any synthesiser, from a folder or the Hub."""
    if (kind := model_type(name, **kwargs)) not in SYNTHESIZERS:
        raise ValueError(f"{name} is no synthesiser: it holds {f'a {kind} model' if kind else 'no model'}.")
    return SYNTHESIZERS[kind].from_pretrained(name, **kwargs)
