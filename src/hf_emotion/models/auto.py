"""Telling from a checkpoint's files which of our models it is."""

import json
import os
from pathlib import Path
from typing import Any

from .codec_tts.modeling_codec_tts import CodecTtsForConditionalGeneration
from .cosyvoice.modeling_cosyvoice import CosyVoiceForConditionalGeneration
from .cosyvoice.published import find_yaml
from .loading import Source

SYNTHESIZERS = {
    model.config_class.model_type: model
    for model in (CodecTtsForConditionalGeneration, CosyVoiceForConditionalGeneration)
}


def model_type(name: str | os.PathLike[str], **kwargs: Any) -> str | None:
    source = Source.of(name, **kwargs)
    kind = json.loads(config.read_bytes()).get("model_type") if (config := source.find("config.json")) else None
    return kind or ("cosyvoice" if find_yaml(source) or Path(name, "llm.pt").exists() else None)


def load_synthesizer(name: str | os.PathLike[str], **kwargs: Any) -> Any:
    """Load any synthesiser, from a folder or the Hub."""
    if (kind := model_type(name, **kwargs)) not in SYNTHESIZERS:
        raise ValueError(f"{name} is no synthesiser: it holds {f'a {kind} model' if kind else 'no model'}.")
    return SYNTHESIZERS[kind].from_pretrained(name, **kwargs)
