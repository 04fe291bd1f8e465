"""The arguments that several commands share, and the objects that they describe."""

import argparse
from dataclasses import fields
from typing import Any

import torch
from transformers import AutoModelForAudioClassification

import hf_emotion

from ..models.auto import model_type
from ..models.speech_encoder.embedder import PRECISIONS
from ..models.synthesizer.sampling import Sampling
from ..training.recipe import Recipe

_NUMBERS: dict[Any, dict[str, Any]] = {
    int: {"type": int},
    int | None: {"type": int},
    float | None: {"type": float},
    list[str] | None: {"nargs": "+"},
    list[int] | None: {"type": int, "nargs": "+"},
}


def add_corpus_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = "a name such as emodb or crema-d, a manifest, a folder per emotion or a Hub dataset id"
    parser.add_argument("corpus", help=kinds)
    parser.add_argument("root", nargs="?", help="the folder of a named corpus, or of a manifest's clips")
    scale = "the scale of valence, arousal and dominance (default: 0 1)"
    parser.add_argument("--rating-range", nargs=2, type=float, default=(0, 1), metavar=("LOW", "HIGH"), help=scale)


def corpus_from(args: argparse.Namespace) -> Any:
    return hf_emotion.load_corpus(args.corpus, args.root, rating_range=args.rating_range)


def add_recipe_arguments(parser: argparse.ArgumentParser) -> None:
    for field in fields(Recipe):
        text = field.metadata["help"] + ("" if field.default is None else " (default: %(default)s)")
        flag = "--" + field.name.replace("_", "-")
        parser.add_argument(flag, default=field.default, help=text, **_NUMBERS.get(field.type, {}))


def recipe_from(args: argparse.Namespace) -> Recipe:
    return Recipe(**{field.name: getattr(args, field.name) for field in fields(Recipe)})


def add_inference_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--labels", help="renormalise over these classes, as in angry,neutral")
    add_encoder_arguments(parser)


def add_encoder_arguments(parser: argparse.ArgumentParser) -> None:
    add_device_argument(parser)
    parser.add_argument("--precision", choices=PRECISIONS, default="auto", help="auto is int8 on an x86 processor")


def recognizer_from(args: argparse.Namespace) -> hf_emotion.SpeechEmotionRecognitionPipeline:
    name = hf_emotion.DEFAULT_RECOGNIZER if args.model == "default" else args.model
    model = AutoModelForAudioClassification.from_pretrained(name, trust_remote_code=False)
    return hf_emotion.SpeechEmotionRecognitionPipeline(model, args.precision, device=device_from(args))


def search_from(args: argparse.Namespace) -> hf_emotion.SpeechEmotionSearchPipeline:
    name = hf_emotion.DEFAULT_SEARCH_MODEL if args.model in ("default", "default-search") else args.model
    if (kind := model_type(name)) != hf_emotion.EmotionRankClapConfig.model_type:
        raise ValueError(f"{name} is no EmotionRankCLAP model: it holds {f'a {kind} model' if kind else 'no model'}.")
    model = hf_emotion.EmotionRankClapModel.from_pretrained(name)
    return hf_emotion.SpeechEmotionSearchPipeline(model, args.precision, device=device_from(args))


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="such as cpu, cuda or mps (default: the best one present)")


def device_from(args: argparse.Namespace) -> str | None:
    try:
        torch.empty(0, device=args.device)
    except (RuntimeError, AssertionError) as error:  # what torch raises for a device that it lacks
        raise ValueError(f"Cannot use the device {args.device!r}: {error}") from error
    return args.device


def add_sampling_arguments(parser: Any) -> None:
    parser.add_argument("--seed", type=int, default=0, help="another seed gives another take (default: 0)")
    for field in fields(Sampling):
        parser.add_argument("--" + field.name.replace("_", "-"), type=field.type, help="(default: the model's)")


def sampling_from(args: argparse.Namespace) -> dict[str, Any]:
    names = ["seed", *(field.name for field in fields(Sampling))]
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}
