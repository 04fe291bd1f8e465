"""The checks on a call's options that every pipeline and `generate` make."""

from collections.abc import Mapping, Sequence
from typing import Any


def check_names(options: Mapping[str, Any], valid: Sequence[str]) -> None:
    if unknown := [name for name in options if name not in valid]:
        raise ValueError(f"Unknown options {unknown}. The valid ones are: {', '.join(valid)}.")


def check_options(options: Mapping[str, Any], valid: Sequence[str]) -> None:
    check_names(options, valid)
    if options.get("batch_size") is not None and options["batch_size"] < 1:
        raise ValueError(f"batch_size is at least 1, not {options['batch_size']}.")
    if options.get("on_error", "raise") not in ("raise", "report"):
        raise ValueError(f"Unknown on_error {options['on_error']!r}. The valid ones are: raise, report.")
