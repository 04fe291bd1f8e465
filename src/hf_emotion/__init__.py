"""Emotional speech for the Hugging Face ecosystem. Importing this registers its Auto classes and pipelines."""

from importlib import import_module
from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoFeatureExtractor, AutoModelForAudioClassification
from transformers.pipelines import PIPELINE_REGISTRY

from .audio.reading import AudioError, read_audio
from .models.classifier.configuration_emotion_encoder import EmotionEncoderConfig
from .models.classifier.modeling_emotion_encoder import EmotionEncoderForAudioClassification
from .models.classifier.processing_emotion_encoder import EmotionEncoderFeatureExtractor
from .pipelines.recognition import SpeechEmotionRecognitionPipeline

__version__ = "0.1.0"

DEFAULT_RECOGNIZER = str(Path(__file__).parent / "pretrained" / "recognizer")

# These need datasets, evaluate, PEFT or matplotlib, so they load when first used.
_LAZY = {
    "Recipe": "training.recipe",
    "cross_validate": "evaluation.crossval",
    "evaluate_recognizer": "evaluation.recognition",
    "load_corpus": "corpora.loading",
    "load_metric": "evaluation.metrics",
    "make_folds": "corpora.splits",
    "plot_confusion": "evaluation.plots",
    "plot_timeline": "evaluation.plots",
    "split_corpus": "corpora.splits",
    "train_recognizer": "training.recognizer",
}

__all__ = [
    "DEFAULT_RECOGNIZER",
    "AudioError",
    "EmotionEncoderConfig",
    "EmotionEncoderFeatureExtractor",
    "EmotionEncoderForAudioClassification",
    "SpeechEmotionRecognitionPipeline",
    "read_audio",
    *_LAZY,
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_LAZY[name]}", __name__), name)


AutoConfig.register(EmotionEncoderConfig.model_type, EmotionEncoderConfig)
AutoFeatureExtractor.register(EmotionEncoderConfig, EmotionEncoderFeatureExtractor)
AutoModelForAudioClassification.register(EmotionEncoderConfig, EmotionEncoderForAudioClassification)
PIPELINE_REGISTRY.register_pipeline(
    "speech-emotion-recognition",
    SpeechEmotionRecognitionPipeline,
    pt_model=AutoModelForAudioClassification,
    default={"model": (DEFAULT_RECOGNIZER, "main")},
    type="audio",
)
# With this mark, a saved pipeline would copy our source beside the weights and ask for trust_remote_code.
del SpeechEmotionRecognitionPipeline._registered_impl
