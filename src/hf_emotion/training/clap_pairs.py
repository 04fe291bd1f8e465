"""Recordings paired with captions, as batches for EmotionRankCLAP."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from huggingface_hub import cached_assets_path
from safetensors.torch import load_file, save_file
from scipy.spatial import KDTree
from torch import Tensor
from tqdm.auto import tqdm

from ..audio.reading import AudioError
from ..corpora.splits import column
from ..models.loading import hash_weights
from .captions import CaptionWriter, chat_captions
from .clap_recipe import ClapRecipe
from .clips import ClipDataset, collate
from .features import FeatureCache

NEAR_CAPTIONS = 32
TEXT_BATCH = 64

logger = logging.getLogger(__name__)


def audio_features(model: Any, corpus: Dataset, copies: int = 0, precision: str = "auto") -> dict[int, Tensor]:
    """For each readable row, the frozen encoder's (1 + copies, features), as means over the clip's windows."""
    clips, features = FeatureCache(model.audio_encoder, precision).features(corpus.select_columns("audio"), copies), {}
    for row, versions in enumerate(clips):
        if isinstance(versions, AudioError):
            logger.warning("Skipped %s", versions)
        else:
            features[row] = torch.tensor(np.stack([np.average(v.features, 0, v.seconds) for v in versions])).float()
    return features


@torch.no_grad()
def text_features(model: Any, texts: Sequence[str]) -> Tensor:
    """The frozen text encoder's features, kept on disk. Texts of similar length share a batch."""
    distinct = sorted(set(texts), key=lambda text: (len(text), text))
    name = hash_weights((distinct, model.config.text_pooling), model.text_encoder)
    if not (path := cached_assets_path("hf_emotion", "features", "texts") / f"{name}.safetensors").exists():
        batches = [distinct[start : start + TEXT_BATCH] for start in range(0, len(distinct), TEXT_BATCH)]
        inputs = (model.processor(text=batch).to(model.device) for batch in tqdm(batches, "Reading", disable=None))
        save_file({"features": torch.cat([model.eval().encode_text(**batch).float().cpu() for batch in inputs])}, path)
    places = {text: place for place, text in enumerate(distinct)}
    return load_file(path)["features"][[places[text] for text in texts]]


@dataclass(frozen=True)
class Captions:
    """`choices` has, for each row of the corpus, the texts that suit it. The last ones lie at `glossary_points`."""

    texts: list[str]
    choices: np.ndarray
    glossary_points: Tensor


def write_captions(corpus: Dataset, ratings: np.ndarray, training: np.ndarray, recipe: ClapRecipe) -> Captions:
    """Captions are written for the ratings of `training` rows only."""
    writer, rng = CaptionWriter(recipe.wording, recipe.seed), np.random.default_rng(recipe.seed)
    glossary: list[str] = []
    points = np.zeros((0, ratings.shape[1]))
    if recipe.captions == "column":
        texts = list(column(corpus, "caption")) if "caption" in corpus.column_names else [""]
        if not all(texts):
            raise ValueError("captions='column' needs a column 'caption', with text in every row.")
        return Captions(texts, np.arange(len(corpus))[:, None], torch.tensor(points).float())
    described = ratings[rng.choice(training, recipe.caption_count)]
    if recipe.captions == "built-in":
        texts = [writer.describe(point) for point in described]
        if recipe.glossary_share and recipe.objective == "rank":
            glossary, points = writer.glossary(ratings.shape[1])
    else:
        texts = chat_captions(described, recipe.captions)
    count = max(min(NEAR_CAPTIONS, len(texts) // NEAR_CAPTIONS), 1)
    # Without the jitter, clips with equal ratings would all use the same few of the captions that suit them.
    near = KDTree(described + rng.normal(0, 1e-4, described.shape))
    choices = near.query(ratings + rng.normal(0, 1e-4, ratings.shape), range(1, count + 1))[1]
    return Captions(texts + glossary, choices, torch.tensor(points).float())


@dataclass
class PairCollator:
    """Row numbers to a batch. A frozen side is given as features. In training, captions and copies are drawn anew."""

    model: Any
    audio: dict[int, Tensor] | ClipDataset
    text: Tensor | None
    captions: Captions
    ratings: Tensor
    labels: Tensor
    glossary_share: float
    training: bool = True

    def __call__(self, rows: list[int]) -> dict[str, Tensor]:
        generator, captions = None if self.training else torch.Generator().manual_seed(rows[0]), self.captions

        def draw(count: int, size: int) -> Tensor:
            return torch.randint(max(count, 1), (size,), generator=generator)

        extras = len(captions.glossary_points)
        further = draw(extras, round(self.glossary_share * len(rows)) if extras else 0)
        own = torch.from_numpy(captions.choices[rows, draw(captions.choices.shape[1], len(rows)).numpy()])
        texts = torch.cat([own, len(captions.texts) - extras + further])
        batch = {"ratings": self.ratings[rows], "labels": self.labels[rows]}
        batch["text_ratings"] = torch.cat([batch["ratings"], captions.glossary_points[further]])
        if self.text is None:
            batch |= self.model.processor(text=[captions.texts[number] for number in texts])
        else:
            batch["text_features"] = self.text[texts]
        if isinstance(self.audio, ClipDataset):
            clips = collate([self.audio[row] for row in rows])
            return batch | {"input_values": clips["input_values"], "audio_attention_mask": clips["attention_mask"]}
        copies = [self.audio[row] for row in rows]
        return batch | {"audio_features": torch.stack([versions[int(draw(len(versions), 1))] for versions in copies])}
