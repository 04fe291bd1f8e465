"""What the page's tabs share."""

import html
from collections.abc import Callable
from functools import wraps
from typing import Any

import gradio as gr
import numpy as np

# The models share the processor's cores, so they take turns.
ONE_AT_A_TIME: dict[str, Any] = {"concurrency_id": "models", "concurrency_limit": 1}


def shows_errors(handler: Callable[..., Any]) -> Callable[..., Any]:
    """Tell the visitor why their input was refused."""

    @wraps(handler)
    def run(*args: Any) -> Any:
        try:
            return handler(*args)
        except ValueError as error:
            cause = getattr(error, "cause", None)  # an `AudioError` would name the server's copy of the file
            message = f"This recording cannot be used: {cause}." if cause else str(error)
            raise gr.Error(html.escape(message, quote=False), print_exception=False) from error

    return run


def player(label: str, **options: Any) -> gr.Audio:
    return gr.Audio(label=label, interactive=False, **{"buttons": ["download"]} | options)


def recorder(label: str, **options: Any) -> gr.Audio:
    """It gives a path, which our own reader decodes."""
    return gr.Audio(label=label, type="filepath", editable=False, buttons=["download"], **options)


def as_pcm(samples: np.ndarray, rate: int) -> tuple[int, np.ndarray]:
    """In 16 bits, which Gradio plays at the level given."""
    return rate, (samples.clip(-1, 1) * 32767).astype(np.int16)
