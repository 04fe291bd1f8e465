"""The encoder as a function from windows to pooled features, in the precision that suits the device."""

import numpy as np
import torch

from .int8 import int8_available, int8_copy
from .modeling_speech_encoder import SpeechEncoder

PRECISIONS = ("auto", "int8", "bfloat16", "float32")


def resolve_precision(precision: str, device: torch.device) -> str:
    """The automatic choice is int8 on an x86 processor and float32 elsewhere."""
    if precision not in PRECISIONS:
        raise ValueError(f"Unknown precision {precision!r}. The valid ones are: {', '.join(PRECISIONS)}.")
    has_int8 = device.type == "cpu" and int8_available()
    if precision == "int8" and not has_int8:
        raise ValueError(f"int8 needs an x86 processor, and the device is {device}. Use float32 or bfloat16.")
    return precision if precision != "auto" else "int8" if has_int8 else "float32"


class Embedder:
    """Leaves the weights of `encoder` as they are, so that it can still be trained or saved."""

    def __init__(self, encoder: SpeechEncoder, precision: str = "auto") -> None:
        self.device = encoder.backbone.device
        self.precision = resolve_precision(precision, self.device)
        encoder.eval()
        self._encoder = int8_copy(encoder) if self.precision == "int8" else encoder

    def __call__(self, windows: list[np.ndarray]) -> list[np.ndarray]:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bfloat16"):
            features = self._encoder([torch.from_numpy(window).to(self.device) for window in windows])
        return list(features.cpu().numpy())
