"""Descriptions of speaking style for points in valence, arousal and perhaps dominance. They are model-labelled."""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from huggingface_hub import cached_assets_path
from tqdm.auto import tqdm
from transformers import pipeline

from ..emotions import RATINGS
from ..models.loading import quiet_loading
from .store import ArrayStore
from .vocabulary import AROUSAL_STEPS, FRAMES, GRADED_FRAMES, MANNERS, VALENCE_STEPS

WORDINGS = ("all", "train", "held-out")
HELD_OUT_EVERY = 4
NEARNESS = 0.07  # how far from a point its manners are drawn
CHAT_TRIES, CHAT_TOKENS = 5, 48
CHAT_PROMPT = (
    "A recording of speech has these ratings, from 0 to 1: {ratings}. So its mood is {mood}, with {energy}. "
    "Describe the speaking style in one short sentence of plain words. Use no numbers."
)


class CaptionWriter:
    """Needs no language model. "train" and "held-out" wording share no phrase and no sentence frame."""

    def __init__(self, wording: str = "all", seed: int = 0) -> None:
        if wording not in WORDINGS:
            raise ValueError(f"Unknown wording {wording!r}. The valid ones are: {', '.join(WORDINGS)}.")
        self._wording, self._rng = wording, np.random.default_rng(seed)
        self._points, self._manners = np.array(list(MANNERS)), [self._usable(words) for words in MANNERS.values()]

    def describe(self, point: Sequence[float]) -> str:
        """A manner that lies near the point; or, the likelier the farther they all are, its mood and its energy."""
        closeness = np.exp(-np.square((self._points[:, : len(point)] - point) / NEARNESS).sum(1) / 2)
        if self._rng.random() < 0.75 * closeness.max() ** 0.25:
            return self._sentence(self._rng.choice(len(closeness), p=closeness / closeness.sum()))
        mood, energy = (self._pick(self._usable(words)) for words in _steps(point))
        return self._pick(self._usable(GRADED_FRAMES)).format(mood, energy)

    def glossary(self, dimensions: int, repeats: int = 4) -> tuple[list[str], np.ndarray]:
        """Every manner in several sentences, with its point, also where no recording lies near."""
        entries = [(number, words) for number, manners in enumerate(self._manners) for words in manners] * repeats
        texts = [self._sentence(number, words) for number, words in entries]
        return texts, self._points[[number for number, _ in entries], :dimensions]

    def _sentence(self, number: int, words: str | None = None) -> str:
        words, other = words or self._pick(self._manners[number]), self._pick(self._manners[number])
        if other != words and self._rng.random() < 0.25:
            words = f"{words} and {other}"
        return self._pick(self._usable(FRAMES)).format(words)

    def _usable(self, options: str | Sequence[str]) -> list[str]:
        numbered = enumerate(options.split("|") if isinstance(options, str) else options, 1)
        sides = ((option, "train" if number % HELD_OUT_EVERY else "held-out") for number, option in numbered)
        return [option for option, side in sides if self._wording in ("all", side)]

    def _pick(self, options: Sequence[str]) -> str:
        return options[int(self._rng.integers(len(options)))]


def _steps(point: Sequence[float]) -> list[str]:
    scales = zip((VALENCE_STEPS, AROUSAL_STEPS), point, strict=False)
    return [steps[int(np.clip(round((value - 0.05) / 0.15), 0, len(steps) - 1))] for steps, value in scales]


def chat_captions(points: np.ndarray, model: str) -> list[str]:
    """One sentence from a chat model for each point, kept on disk. Points that round alike get different ones."""
    path = (
        cached_assets_path("hf_emotion", "features", "captions")
        / f"{hashlib.sha256(model.encode()).hexdigest()[:32]}.sqlite"
    )
    writer = cache(lambda: pipeline("text-generation", model))  # loaded only if a caption is missing
    seen: dict[str, int] = {}

    def write(prompt: str, take: int) -> dict[str, Any]:
        generate = writer()
        for attempt in range(CHAT_TRIES):
            with torch.random.fork_rng(), quiet_loading():
                torch.manual_seed(CHAT_TRIES * take + attempt)
                chat = generate([{"role": "user", "content": prompt}], max_new_tokens=CHAT_TOKENS, do_sample=True)
            sentence = (
                chat[0]["generated_text"][-1]["content"].strip().partition("\n")[0].partition(". ")[0].strip('" ')
            )
            if sentence and not any(character.isdigit() for character in sentence):
                return {"text": sentence}
        raise ValueError(f"{model} keeps writing numbers or nothing. Use another model, or the built-in captions.")

    captions = []
    with closing(ArrayStore(path)) as store:
        for point in tqdm(points, "Writing captions", disable=None):
            mood, energy = (words.partition("|")[0] for words in _steps(point))
            ratings = ", ".join(f"{name} {value:.1f}" for name, value in zip(RATINGS, point, strict=False))
            prompt = CHAT_PROMPT.format(ratings=ratings, mood=mood, energy=energy)
            take = seen[prompt] = seen.get(prompt, -1) + 1
            captions.append(str(store.fetch(f"{take}/{prompt}", partial(write, prompt, take))["text"]))
    return captions
