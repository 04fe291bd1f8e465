from hf_emotion.evaluation import metrics


class Recall(metrics.SpeakerMetric):
    """The recall of each class."""

    key = "recall"
