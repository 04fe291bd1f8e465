"""A pretrained speech encoder, cut to the layers that are used and pooled over time."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from ..loading import quiet_loading, require_all_weights
from .backbones import family_of
from .clip_encoder import ClipEncoder, level


class SpeechEncoder(ClipEncoder):
    """Turns clips into the mean over time of `layers`, which count from 1."""

    def __init__(self, backbone: PreTrainedModel, layers: Sequence[int]) -> None:
        super().__init__()
        self.backbone = backbone
        self.layers = tuple(layers)
        self.family = family_of(backbone.config)

    @classmethod
    def from_config(cls, config: PreTrainedConfig, layers: Sequence[int]) -> "SpeechEncoder":
        """An encoder with new weights. `config` comes from `cut_config`."""
        return cls(family_of(config).model_class._from_config(config), layers)

    @classmethod
    def from_pretrained(
        cls, name: str, config: PreTrainedConfig, layers: Sequence[int], **hub_options: Any
    ) -> "SpeechEncoder":
        """Load the part of a checkpoint that `config`, from `cut_config`, describes."""
        family = family_of(config)
        with quiet_loading():  # the layers that are cut off would be listed as unexpected
            backbone, report = family.model_class.from_pretrained(
                name, config=config, key_mapping=family.key_mapping, output_loading_info=True, **hub_options
            )
        require_all_weights(name, report)
        return cls(backbone, layers)

    @property
    def int8_linears(self) -> tuple[str, ...]:
        return self.family.plain_linears

    def states(self, pieces: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
        """Each layer's (pieces, frames, width), and the mask of the real frames."""
        return self.family.run(self.backbone, [level(piece) for piece in pieces])

    def pool(self, pieces: Sequence[Tensor]) -> Tensor:
        states, mask = self.states(pieces)
        weights = (mask / mask.sum(1, keepdim=True))[..., None]  # (pieces, frames, 1)
        return torch.cat([(states[layer - 1].float() * weights).sum(1) for layer in self.layers], dim=-1)


def default_layers(config: PreTrainedConfig) -> list[int]:
    """Up to four layers that end just past the middle (4 to 7 of 12): later ones keep the words and lose the voice."""
    family_of(config)
    last = config.num_hidden_layers // 2 + 1
    return list(range(max(last - 3, 1), last + 1))


def cut_config(config: PreTrainedConfig, layers: Sequence[int]) -> PreTrainedConfig:
    """A copy of an encoder's config that ends at the last of `layers`."""
    family = family_of(config)
    if not layers or not all(1 <= layer <= config.num_hidden_layers for layer in layers):
        raise ValueError(f"Unknown layers {list(layers)}. This encoder has layers 1 to {config.num_hidden_layers}.")
    config = copy.deepcopy(config)
    family.cut(config, max(layers))
    return config
