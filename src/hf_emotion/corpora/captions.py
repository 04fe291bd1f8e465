"""Descriptions of speaking style for points in valence, arousal and perhaps dominance. They are model-labelled."""

from collections.abc import Sequence

import numpy as np

from .vocabulary import AROUSAL_STEPS, FRAMES, GRADED_FRAMES, MANNERS, VALENCE_STEPS

WORDINGS = ("all", "train", "held-out")
HELD_OUT_EVERY = 4
NEARNESS = 0.07  # how far from a point its manners are drawn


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
        mood, energy = (self._pick(self._usable(words)) for words in scale_words(point))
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


def scale_words(point: Sequence[float]) -> list[str]:
    """The phrases for a point's valence, and those for its arousal."""
    scales = zip((VALENCE_STEPS, AROUSAL_STEPS), point, strict=False)
    return [steps[int(np.clip(round((value - 0.05) / 0.15), 0, len(steps) - 1))] for steps, value in scales]
