"""Where a corpus comes from and under which terms, for the cards of the models that learn from it."""

import re
from typing import Any

from datasets import Dataset

MARK = "hf_emotion corpus: "  # in `info.description`, which selecting, mapping and concatenating keep
AGREEMENT = "a signed agreement with its owners"
# Title, the Hub's id of the licence, the licence, and the credit.
TERMS = {
    "emodb": ("EMO-DB", "cc0-1.0", "CC0 1.0", "Burkhardt, Paeschke, Rolfes, Sendlmeier and Weiss, 2005"),
    "ravdess": ("RAVDESS", "cc-by-nc-sa-4.0", "CC BY-NC-SA 4.0: no commercial use", "Livingstone and Russo, 2018"),
    "crema-d": ("CREMA-D", "odbl", "ODbL 1.0, DbCL 1.0", "Cao, Cooper, Keutmann, Gur, Nenkova and Verma, 2014"),
    "tess": (
        "TESS",
        "cc-by-nc-nd-4.0",
        "CC BY-NC-ND 4.0: no commercial use, and no sharing of adaptations",
        "Pichora-Fuller and Dupuis, 2020",
    ),
    "librispeech": ("LibriSpeech", "cc-by-4.0", "CC BY 4.0", "Panayotov, Chen, Povey and Khudanpur, 2015"),
    "esd": ("ESD", "other", f"{AGREEMENT}, for research", "Zhou, Sisman, Liu and Li, 2021"),
    "iemocap": ("IEMOCAP", "other", AGREEMENT, "Busso et al., 2008"),
    "msp-podcast": ("MSP-Podcast", "other", AGREEMENT, "Lotfian and Busso, 2019"),
    "own": ("The author's own data", "other", "as the author states", "the author"),
}


def with_origin(corpus: Dataset, name: str) -> Dataset:
    """Mark a corpus as a published one, a Hub dataset or "own", unless it has a mark."""
    if MARK not in corpus.info.description:
        corpus.info.description = MARK + name
    return corpus


def derived_dataset(rows: list[dict[str, Any]], corpus: Dataset) -> Dataset:
    """Rows that were made from a corpus, and so fall under its terms."""
    dataset = Dataset.from_list(rows)
    dataset.info.description = corpus.info.description
    return dataset


def corpus_terms(corpus: Any) -> list[dict[str, Any]]:
    """The terms of each corpus that has rows in a dataset."""
    description = corpus.info.description if isinstance(corpus, Dataset) else ""
    return [_terms(name) for name in dict.fromkeys(re.findall(f"{MARK}(.+)", description) or ["own"])]


def _terms(name: str) -> dict[str, Any]:
    keys = ("title", "licence_id", "licence", "credit")
    if "/" in name:
        terms = name, "other", "as its card states", "its authors"
        return {"name": name, "hub_id": name} | dict(zip(keys, terms, strict=True))
    return {"name": name} | dict(zip(keys, TERMS.get(name) or TERMS[name.partition("-")[0]], strict=True))
