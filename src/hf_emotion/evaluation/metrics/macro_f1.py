from hf_emotion.evaluation import metrics


class MacroF1(metrics.SpeakerMetric):
    """The mean of the classes' F1 scores."""

    key = "macro_f1"
