"""Starting a training script: its common flags, and the processes of `accelerate launch` or `torchrun`."""

import os
from dataclasses import dataclass, field

import joblib
import torch
from accelerate import PartialState


@dataclass
class ScriptArguments:
    """The corpus and the output of a script that trains from a recipe."""

    corpus: str = field(metadata={"help": "a corpus's name, a manifest, a folder per emotion or a Hub dataset id"})
    output_dir: str
    root: str | None = field(default=None, metadata={"help": "the folder of a named corpus, or of a manifest's clips"})
    rating_range: list[float] = field(default_factory=lambda: [0, 1], metadata={"help": "the ratings' scale"})
    heads_only: bool = False
    overwrite: bool = False


def join_processes() -> PartialState:
    """Call this first in a script. Without it, processes on a CPU would each train alone."""
    state = PartialState(cpu=not torch.accelerator.is_available())
    # `accelerate launch` leaves a process one thread unless it is told otherwise, even where the CPU does all the work.
    launched = "ACCELERATE_MIXED_PRECISION" in os.environ and os.environ.get("OMP_NUM_THREADS") == "1"
    if launched and state.device.type == "cpu" and state.num_processes == 1:
        torch.set_num_threads(joblib.cpu_count())
    return state
