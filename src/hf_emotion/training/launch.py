"""Joining the processes of `accelerate launch` or `torchrun`."""

import os

import joblib
import torch
from accelerate import PartialState


def join_processes() -> PartialState:
    """Call this first in a script. Without it, processes on a CPU would each train alone."""
    state = PartialState(cpu=not torch.accelerator.is_available())
    # `accelerate launch` leaves a process one thread unless it is told otherwise, even where the CPU does all the work.
    launched = "ACCELERATE_MIXED_PRECISION" in os.environ and os.environ.get("OMP_NUM_THREADS") == "1"
    if launched and state.device.type == "cpu" and state.num_processes == 1:
        torch.set_num_threads(joblib.cpu_count())
    return state
