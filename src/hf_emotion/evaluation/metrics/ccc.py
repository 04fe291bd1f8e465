from hf_emotion.evaluation import metrics, scores


class Ccc(metrics.SpeakerMetric):
    """Lin's concordance correlation coefficient."""

    key = "ccc"
    types = ("float64",)
    scores = staticmethod(scores.ccc_scores)
