"""A pretrained speech encoder, cut to the layers that are used and pooled over time."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from ...audio.reading import SAMPLING_RATE
from ...audio.speech import MAX_WINDOW_FRAMES
from ...audio.voice_activity import FRAME_SAMPLES
from ..loading import quiet_loading, require_all_weights
from .backbones import family_of

LEVEL_RMS = 0.05
MIN_PIECE_SAMPLES = SAMPLING_RATE // 10
MAX_PIECE_SAMPLES = MAX_WINDOW_FRAMES * FRAME_SAMPLES


class SpeechEncoder(nn.Module):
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

    def forward(self, clips: Sequence[Tensor]) -> Tensor:
        """Pool clips of any length and level at 16 kHz into (clips, layers * width)."""
        pieces = [clip.tensor_split(max(-(-len(clip) // MAX_PIECE_SAMPLES), 1)) for clip in clips]
        pooled = self.pool([piece for clip in pieces for piece in clip])
        return torch.stack([clip.mean(0) for clip in pooled.split([len(clip) for clip in pieces])])

    def states(self, pieces: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
        """Each layer's (pieces, frames, width), and the mask of the real frames."""
        return self.family.run(self.backbone, [_level(piece) for piece in pieces])

    def pool(self, pieces: Sequence[Tensor]) -> Tensor:
        states, mask = self.states(pieces)
        weights = (mask / mask.sum(1, keepdim=True))[..., None]  # (pieces, frames, 1)
        return torch.cat([(states[layer - 1].float() * weights).sum(1) for layer in self.layers], dim=-1)


def unpad(input_values: Tensor, attention_mask: Tensor | None) -> list[Tensor]:
    """The clips in a padded batch."""
    masks = torch.ones_like(input_values) if attention_mask is None else attention_mask
    return [clip[mask > 0] for clip, mask in zip(input_values, masks, strict=True)]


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


def _level(clip: Tensor) -> Tensor:
    clip = nn.functional.pad(clip.float(), (0, max(MIN_PIECE_SAMPLES - len(clip), 0)))
    return clip * (LEVEL_RMS / clip.square().mean().sqrt().clamp(min=1e-12))
