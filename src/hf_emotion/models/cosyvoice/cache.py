"""A key/value cache that is not copied at every step."""

from typing import Any

import torch
from torch import Tensor
from transformers import DynamicLayer

SPARE_POSITIONS = 64


class GrowingLayer(DynamicLayer):
    """Writes into room that it keeps ahead. In a batch, the stock layer copies as many bytes as the weights hold."""

    keys: Tensor
    values: Tensor
    _room: Tensor

    def update(self, keys: Tensor, values: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        start = self.get_seq_length()
        end = start + keys.shape[2]
        if not start:
            self.lazy_initialization(keys, values)
            self._room = torch.stack([keys, values])[..., :0, :]
        if end > self._room.shape[3]:
            self._room = torch.nn.functional.pad(self._room[..., :start, :], (0, 0, 0, end - start + SPARE_POSITIONS))
        self._room[0, :, :, start:end], self._room[1, :, :, start:end] = keys, values
        self.keys, self.values = self._room[..., :end, :]
        return self.keys, self.values
