"""Testing a trained recogniser on a corpus, through the pipeline that users call."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset
from tqdm.auto import tqdm

from ..audio.degradation import CONDITIONS
from ..audio.reading import SAMPLING_RATE, AudioError, AudioSource, read_audio
from ..corpora.splits import column, with_column
from ..emotions import canonical_emotion, select_labels
from ..pipelines.recognition import SpeechEmotionRecognitionPipeline
from .report import save_report, score_results

logger = logging.getLogger(__name__)


def evaluate_recognizer(
    recognizer: SpeechEmotionRecognitionPipeline,
    corpus: Dataset,
    labels: str | Iterable[str] | None = None,
    condition: str | None = None,
    output_dir: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Score the clips whose emotion the model knows; `left_out` counts the others.

    Args:
        labels: keep only these classes, in the corpus and in the model.
        condition: "telephone" or "noise" degrades each clip first.
        output_dir: gets every clip's prediction, the scores and the confusion matrix.
    """
    if condition is not None and condition not in CONDITIONS:
        raise ValueError(f"Unknown condition {condition!r}. The valid ones are: {', '.join(CONDITIONS)}.")
    classes = select_labels(labels, recognizer.model.config.labels)
    spellings = {canonical_emotion(label).casefold(): label for label in classes}
    emotions = column(corpus, "emotion")
    known = [None if emotion is None else spellings.get(emotion.casefold()) for emotion in emotions]
    if not any(known):
        found = ", ".join(sorted(set(emotions) - {None})) or "none"
        raise ValueError(f"The model's emotions are {', '.join(classes)}, and the corpus's are {found}.")
    ratings = [column(corpus, name) for name in recognizer.model.config.ratings]
    rows = [row for row, emotion in enumerate(known) if emotion or any(values[row] is not None for values in ratings)]
    tested = with_column(corpus, "emotion", known).select(rows)
    sources = (_degrade(clip, condition, row) for row, clip in enumerate(tested.select_columns("audio")))
    stream = recognizer.stream(sources, labels=classes, on_error="report")
    results = list(tqdm(stream, "Scoring", len(tested), unit="clip", disable=None))
    scores = score_results(tested, results)
    scores["left_out"] = len(corpus) - len(tested)
    for error in scores["skipped"]:
        logger.warning("Skipped %s", error)
    if output_dir is not None:
        save_report(Path(output_dir), tested, results, scores)
    return scores


def _degrade(source: AudioSource, condition: str | None, seed: int) -> AudioSource | AudioError:
    if condition is None:
        return source
    try:
        samples = read_audio(source)
    except AudioError as error:
        return error
    return {"raw": CONDITIONS[condition](samples, np.random.default_rng(seed)), "sampling_rate": SAMPLING_RATE}
