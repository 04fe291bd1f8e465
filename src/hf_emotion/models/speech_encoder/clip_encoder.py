"""What is done to a clip before any encoder runs on it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ...audio.levels import set_level
from ...audio.reading import SAMPLING_RATE
from ...audio.speech import MAX_WINDOW_FRAMES
from ...audio.voice_activity import FRAME_SAMPLES

LEVEL_RMS = 0.05
MIN_PIECE_SAMPLES = SAMPLING_RATE // 10
MAX_PIECE_SAMPLES = MAX_WINDOW_FRAMES * FRAME_SAMPLES


class ClipEncoder(nn.Module):
    """Cuts a long clip into equal pieces of up to 5 s, and averages what `pool` makes of them."""

    cpu_batch = 1  # how many windows one core of a CPU runs fastest together

    @property
    def int8_linears(self) -> tuple[str, ...]:
        """The names of the layers that gain from running in 8 bits."""
        return ()

    @property
    def settings(self) -> tuple[object, ...]:
        """Everything but the weights that the pooled features depend on."""
        return ()

    def forward(self, clips: Sequence[Tensor]) -> Tensor:
        """Pool clips of any length and level at 16 kHz into (clips, width)."""
        pieces = [cut_pieces(clip) for clip in clips]
        pooled = self.pool([piece for clip in pieces for piece in clip])
        return torch.stack([clip.mean(0) for clip in pooled.split([len(clip) for clip in pieces])])

    def pool(self, pieces: Sequence[Tensor]) -> Tensor:
        raise NotImplementedError


def cut_pieces(clip: Tensor) -> Sequence[Tensor]:
    return clip.tensor_split(max(-(-len(clip) // MAX_PIECE_SAMPLES), 1))


def at_least(clip: Tensor, length: int) -> Tensor:
    """With zeros after it, if its first axis is shorter than `length`."""
    lacking: Any = torch.sym_max(length - clip.shape[0], 0)
    return nn.functional.pad(clip, (0, 0) * (clip.ndim - 1) + (0, lacking))


def level(clip: Tensor) -> Tensor:
    """The clip at a fixed loudness, and no shorter than the encoders' first layers need."""
    return set_level(at_least(clip.float(), MIN_PIECE_SAMPLES), LEVEL_RMS, peak=None)


def pad_clips(clips: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Clips of (frames, ...) as one batch, and the mask of its real frames."""
    masks = [clip.new_ones(clip.shape[0], dtype=torch.bool) for clip in clips]
    if len(clips) == 1:  # no copy, and nothing that an export would take for a fixed length
        return clips[0][None], masks[0][None]
    return pad_sequence(list(clips), batch_first=True), pad_sequence(masks, batch_first=True)


def unpad(inputs: Tensor, attention_mask: Tensor | None) -> list[Tensor]:
    """The clips in a padded batch. Without a mask, the zeros at the end of a clip are its padding."""
    if attention_mask is None:
        is_sound = (inputs != 0).reshape(*inputs.shape[:2], -1).any(-1)
        attention_mask = is_sound.flip(1).cumsum(1).flip(1)  # the sounding places from here on
        attention_mask[:, 0] = 1
    mask = attention_mask > 0
    return list(inputs[mask].split(mask.sum(1).tolist()))
