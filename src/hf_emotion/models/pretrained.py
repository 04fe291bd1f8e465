"""The base of every model here."""

import os
from typing import Any

from transformers import PreTrainedModel

from .loading import Source, require_all_weights


class WholeModel(PreTrainedModel):
    """A model that loads whole or not at all."""

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Any:
        """As in transformers, but missing weights are an error, and the parts that lie beside the weights come too."""
        wants_report, source = kwargs.pop("output_loading_info", False), Source.of(name, **kwargs)
        model, report = super().from_pretrained(name, *args, output_loading_info=True, **kwargs)
        require_all_weights(name, report)
        model._complete(source)
        return (model, report) if wants_report else model

    def _complete(self, source: Source) -> None:
        """Load what the weights file leaves out."""
