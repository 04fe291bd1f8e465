"""Speaker-independent cross-validation."""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from datasets import Dataset
from tqdm.auto import tqdm

from ..corpora.splits import make_folds
from ..training.recipe import Recipe
from ..training.recognizer import RecognizerTraining
from .report import save_report, score_results


def cross_validate(
    corpus: Dataset,
    recipe: Recipe | None = None,
    folds: int | str | None = None,
    output_dir: str | os.PathLike[str] | None = None,
    *,
    only: str | None = None,
    on_fold: Callable[[dict[str, Any]], None] = lambda scores: None,
) -> dict[str, Any]:
    """Test each fold with a model trained on the others, and score the pooled predictions.

    Args:
        folds: as in `make_folds`.
        output_dir: gets every clip's prediction, the scores and the confusion matrix. With it, an interrupted run
            goes on from the fold that it had reached.
        only: the name of the one fold to run.
        on_fold: is given each fold's scores as it ends.
    """
    recipe = recipe or Recipe()
    parts = make_folds(corpus, folds, recipe.seed)
    if only is not None:
        if only not in parts:
            raise ValueError(f"Unknown fold {only!r}. The valid ones are: {', '.join(parts)}.")
        parts = {only: parts[only]}
    with TemporaryDirectory() as temporary:
        scratch = Path(output_dir or temporary) / ".folds"
        scratch.mkdir(parents=True, exist_ok=True)
        training, everything = RecognizerTraining(corpus, recipe), np.arange(len(corpus))
        run = training.fingerprint(everything)
        results, fold_uars = [], {}
        for name, rows in tqdm(parts.items(), "Folds", unit="fold", disable=None):
            rest = np.setdiff1d(everything, rows)
            done = scratch / f"{run}-{training.fingerprint(rest)}-{len(rows)}.json"
            if not done.exists():
                predictions = training.predict(training.fit(rest, scratch), rows)
                done.with_suffix(".part").write_text(json.dumps(predictions))
                done.with_suffix(".part").replace(done)
            fold = [result | {"fold": name} for result in json.loads(done.read_text())]
            scores = score_results(corpus.select(rows), fold)
            on_fold({"fold": name} | {key: scores[key] for key in ("uar", "accuracy", "macro_f1", "clips")})
            results += fold
            fold_uars[name] = scores["uar"]
        tested = corpus.select(np.concatenate(list(parts.values())))
        scores = score_results(tested, results) | {"folds": len(parts), "fold_uar": fold_uars}
        scores["skipped"] = [str(error) for error in training.errors.values()]
        if output_dir is not None:
            save_report(Path(output_dir), tested, results, scores)
        shutil.rmtree(scratch)
    return scores
