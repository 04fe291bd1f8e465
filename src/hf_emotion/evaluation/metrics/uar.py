from hf_emotion.evaluation import metrics


class Uar(metrics.SpeakerMetric):
    """Unweighted average recall: the mean of the classes' recalls."""

    key = "uar"
