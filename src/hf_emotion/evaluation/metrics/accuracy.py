from hf_emotion.evaluation import metrics


class Accuracy(metrics.SpeakerMetric):
    """The share of predictions that are right."""

    key = "accuracy"
