"""`load_corpus`: from a name, a path or a dataset to one schema."""

import os
import re
from pathlib import Path

from datasets import Dataset, DatasetDict, load_dataset

from . import crema_d, emodb, esd, iemocap, librispeech, msp_podcast, ravdess, tess
from .download import download
from .folders import folder_rows
from .hub import adapt_dataset
from .manifest import manifest_rows
from .schema import build_corpus
from .terms import with_origin

PUBLISHED = {module.CORPUS.name: module.CORPUS for module in (emodb, ravdess, crema_d, tess, librispeech)}
PUBLISHED |= {corpus.name: corpus for corpus in (esd.ENGLISH, esd.MANDARIN, msp_podcast.CORPUS, *iemocap.CORPORA)}


def load_corpus(
    source: str | os.PathLike[str] | Dataset | DatasetDict,
    root: str | os.PathLike[str] | None = None,
    *,
    rating_range: tuple[float, float] = (0, 1),
) -> Dataset:
    """Load a corpus with the columns audio, id, speaker, emotion, text, sentence, valence, arousal, dominance, split.

    Args:
        source: a published corpus's name, a CSV or JSON Lines manifest, a folder per emotion, a Hub dataset id,
            or a `datasets` dataset.
        root: the folder of a published corpus (EMO-DB and RAVDESS are downloaded without it), or of a manifest's clips.
        rating_range: the scale of the source's ratings, which is mapped to 0-1.
    """
    if isinstance(source, Dataset | DatasetDict):
        return with_origin(adapt_dataset(source, rating_range), "own")
    folder = None if root is None else Path(root).expanduser()
    if isinstance(source, str):
        for name, corpus in PUBLISHED.items():
            if re.sub("[-_]", "", source.casefold()) == name.replace("-", ""):
                return with_origin(build_corpus(corpus.rows(folder or download(corpus))), name)
    path = Path(source).expanduser()
    if path.is_file():
        return with_origin(build_corpus(manifest_rows(path, folder), rating_range), "own")
    if path.is_dir():
        return with_origin(build_corpus(folder_rows(path)), "own")
    if isinstance(source, str) and _is_hub_id(source):
        return with_origin(adapt_dataset(load_dataset(source), rating_range), source)
    raise FileNotFoundError(
        f"Unknown corpus {str(source)!r}: it is no file or folder, no Hub dataset id (owner/name), "
        f"and none of {', '.join(PUBLISHED)}."
    )


def _is_hub_id(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", name)) and not name.endswith((".csv", ".tsv", ".json", ".jsonl"))
