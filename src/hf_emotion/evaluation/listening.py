"""A blind listening test of two systems against real recordings: MOS, emotion MOS and AB preference."""

import hashlib
import json
import os
import random
import threading
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..audio.files import audio_files
from ..audio.reading import read_audio
from .scores import ratio_scores

SYSTEMS = ("a", "b", "real")
RATE_HZ, LEVEL_RMS, PEAK = 24_000, 0.06, 0.99
MAX_CLIP_SECONDS, MAX_NAME_CHARACTERS = 120, 100
CHOICES: dict[str, tuple[Any, ...]] = {"mos": (1, 2, 3, 4, 5), "emotion_mos": (1, 2, 3, 4, 5), "ab": (0, 1, None)}


@dataclass(frozen=True)
class Trial:
    """The `systems` whose takes of `clip` are played, in order. For emotion MOS the first is the real one."""

    measure: str
    clip: str
    systems: tuple[str, ...]

    @property
    def key(self) -> str:
        return json.dumps([self.measure, self.clip, sorted(self.systems)])


class ListeningTest:
    """Clips are matched by their path within each folder, whatever its suffix. Up to `clips` of them are used.

    Each answer is added to `answers`, a JSON Lines file, at once. A listener who returns goes on where they stopped.
    """

    def __init__(self, a: Any, b: Any, real: Any, answers: str | os.PathLike[str], clips: int = 20) -> None:
        self.folders = dict(zip(SYSTEMS, map(Path, (a, b, real)), strict=True))
        self._files = {system: _by_name(folder) for system, folder in self.folders.items()}
        shared = sorted(set.intersection(*(set(files) for files in self._files.values())))
        if not shared or clips < 1:
            raise ValueError("A listening test needs at least one clip that has the same name in all three folders.")
        self.clips = sorted(random.Random(0).sample(shared, min(clips, len(shared))))
        digest = hashlib.sha256()
        for clip in self.clips:
            for system in SYSTEMS:
                digest.update(self._files[system][clip].read_bytes())
                self.audio(clip, system)  # a bad file is refused now, and not in front of a listener
        self.path, self._name, self._lock = Path(answers), digest.hexdigest()[:16], threading.Lock()
        self._answers = _read_answers(self.path) if self.path.exists() else []
        if any(answer["test"] != self._name for answer in self._answers):
            raise ValueError(f"{self.path} holds answers on other clips, or in another order. Name a new file.")
        with self.path.open("ab") as file:  # an editor may have dropped the last line's end
            file.write(b"\n" if self._answers and not self.path.read_bytes().endswith(b"\n") else b"")

    def audio(self, clip: str, system: str) -> np.ndarray:
        """A take at one rate and loudness, so that neither gives its system away."""
        samples = read_audio(self._files[system][clip], rate=RATE_HZ, max_seconds=MAX_CLIP_SECONDS)
        return samples / max(np.sqrt(np.mean(samples**2)) / LEVEL_RMS, np.abs(samples).max() / PEAK, 1e-6)

    def remaining(self, listener: str) -> list[Trial]:
        """The listener's open trials, in their own random order. MOS comes first, before a take is named as real."""
        name = _listener(listener)
        rng = random.Random(hashlib.sha256(name.encode(errors="replace")).digest())
        blocks = [
            [Trial("mos", clip, (system,)) for clip in self.clips for system in SYSTEMS],
            [Trial("emotion_mos", clip, ("real", system)) for clip in self.clips for system in SYSTEMS[:2]],
            [Trial("ab", clip, tuple(rng.sample(SYSTEMS[:2], 2))) for clip in self.clips],
        ]
        done = {answer["trial"] for answer in self._answers if answer["listener"] == name}
        return [trial for block in blocks for trial in rng.sample(block, len(block)) if trial.key not in done]

    def answer(self, listener: str, trial: Trial, choice: int | None) -> None:
        """Save a rating from 1 to 5; or for AB the place of the better take, 0 or 1, or None. The first one counts."""
        if choice not in CHOICES[trial.measure]:
            raise ValueError(f"Unknown answer {choice!r}. The valid ones are: {CHOICES[trial.measure]}.")
        row: dict[str, Any] = {"test": self._name, "trial": trial.key, "listener": _listener(listener)}
        row |= {"measure": trial.measure, "clip": trial.clip}
        if trial.measure == "ab":
            row["preferred"] = "neither" if choice is None else trial.systems[choice]
        else:
            row |= {"system": trial.systems[-1], "rating": choice}
        with self._lock:
            if trial in self.remaining(listener):
                with self.path.open("a", encoding="utf-8") as file:
                    file.write(json.dumps(row) + "\n")
                    file.flush()
                    os.fsync(file.fileno())
                self._answers.append(row)


def listening_scores(answers: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """The `mean` of each `measure` and `system`, with its 95% `interval` and its number of `answers`.

    AB's means are shares of its answers. An interval spans those from resampling listeners and from resampling clips.
    """
    groups: dict[tuple[str, str], list[tuple[float, str, str]]] = defaultdict(list)
    for row in _read_answers(Path(answers)):
        if row["measure"] == "ab":
            values = {system: float(system == row["preferred"]) for system in (*SYSTEMS[:2], "neither")}
        else:
            values = {row["system"]: row["rating"]}
        for system, value in values.items():
            groups[row["measure"], system].append((value, row["listener"], row["clip"]))
    scores = []
    for measure, system in sorted(groups, key=lambda key: (list(CHOICES).index(key[0]), key[1])):
        amounts, *units = zip(*groups[measure, system], strict=True)
        fits = [ratio_scores("mean", amounts, [1] * len(amounts), unit) for unit in units]
        ends = [end for fit in fits for end in fit["mean_interval"] or ()]
        score = {"mean": fits[0]["mean"], "interval": [min(ends), max(ends)] if ends else None}
        scores.append({"measure": measure, "system": system, **score, "answers": len(amounts)})
    return scores


def listening_table(scores: list[dict[str, Any]], folders: dict[str, Path]) -> tuple[list[str], list[list[str]]]:
    """The header and the rows of `listening_scores`, for a person."""
    titles, rows = {"mos": "MOS", "emotion_mos": "Emotion MOS", "ab": "AB preference"}, []
    for score in scores:
        style = ".0%" if score["measure"] == "ab" else ".2f"
        mean, *ends = (format(value, style) for value in (score["mean"], *(score["interval"] or ())))
        system = score["system"] + (f": {folders[score['system']].name}" if score["system"] in folders else "")
        rows.append([titles[score["measure"]], system, mean, " to ".join(ends), str(score["answers"])])
    return ["measure", "system", "mean", "95% interval", "answers"], rows


def _by_name(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in audio_files(folder)}


def _listener(name: str) -> str:
    if not 0 < len(name.strip()) <= MAX_NAME_CHARACTERS:
        raise ValueError(f"Give a name or a code of up to {MAX_NAME_CHARACTERS} characters, to save the answers under.")
    return " ".join(name.casefold().split())


def _read_answers(path: Path) -> list[dict[str, Any]]:
    rows = []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            rows += [row | {"test": row["test"]} for row in ([json.loads(line)] if line.strip() else [])]
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{path}, line {number}, is no answer of a listening test. Fix or remove it.") from error
    return rows
