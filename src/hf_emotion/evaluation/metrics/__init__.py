"""The scores as `evaluate` modules that load without the Hub."""

from pathlib import Path
from typing import Any, ClassVar

import datasets
import evaluate

from ..scores import class_scores

METRICS = ("uar", "accuracy", "macro_f1", "recall", "ccc")


def load_metric(name: str) -> evaluate.Metric:
    """Load a metric whose `compute(predictions=, references=, speakers=None)` gives the score and its interval."""
    if name not in METRICS:
        raise ValueError(f"Unknown metric {name!r}. The valid ones are: {', '.join(METRICS)}.")
    return evaluate.load(str(Path(__file__).with_name(f"{name}.py")))


class SpeakerMetric(evaluate.Metric):
    """Reports the entry `key` of `scores`, and its interval over `speakers`."""

    key: ClassVar[str]
    types: ClassVar[tuple[str, ...]] = ("string", "int64")
    scores = staticmethod(class_scores)

    def _info(self) -> evaluate.MetricInfo:
        features = [dict.fromkeys(("predictions", "references"), datasets.Value(name)) for name in self.types]
        return evaluate.MetricInfo(
            description=type(self).__doc__, citation="", features=[datasets.Features(kind) for kind in features]
        )

    def _compute(self, predictions: list[Any], references: list[Any], speakers: list[Any] | None = None) -> dict:
        scores = self.scores(references, predictions, speakers)
        return {name: scores[name] for name in (self.key, f"{self.key}_interval")}
