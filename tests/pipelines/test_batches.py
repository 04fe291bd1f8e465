"""On a CPU, a quick model's windows share batches across recordings."""

import numpy as np
import pytest
import torch
from helpers import raw, silence, tiny_bcnn
from hypothesis import given
from hypothesis import strategies as st
from transformers import pipeline

from hf_emotion import AudioError
from hf_emotion.features.workers import Workers


@pytest.fixture(scope="module")
def quick():
    return pipeline("speech-emotion-recognition", model=tiny_bcnn(variant="residual"), device="cpu")


@pytest.fixture(scope="module")
def sources(speech):
    """Among the later ones, which are read in groups, are silence and three kinds of failure."""
    clips = [raw(np.roll(speech, 3_000 * number)[: 20_000 + 4_000 * number]) for number in range(14)]
    spoilt = np.concatenate([np.resize(speech, 15 * 16_000), [np.nan]])
    return [*clips[:7], b"not audio", *clips[7:10], raw(spoilt), raw(silence(1)), AudioError("gone", "x"), *clips[10:]]


def test_a_recording_scores_as_it_does_alone_and_a_call_repeats_exactly(quick, sources):
    options = {"on_error": "report", "return_timestamps": True}
    together = quick(sources, **options)
    assert together == quick(sources, **options)
    assert [number for number, result in enumerate(together) if "error" in result] == [7, 11, 13]
    for result, source in zip(together, sources, strict=True):
        [alone] = quick([source], batch_size=1, **options)
        assert result.get("error") == alone.get("error")
        for ours, theirs in zip(result.get("segments", []), alone.get("segments", []), strict=True):
            assert ours["start"] == theirs["start"]
            assert ours["scores"] == pytest.approx(theirs["scores"], abs=1e-5)


def test_the_results_before_a_failure_still_arrive(quick, sources):
    results = quick.stream(sources)
    assert all(next(results)["label"] for _ in range(7))
    with pytest.raises(AudioError, match="decoded"):
        next(results)


@pytest.mark.parametrize("device", ["cpu", "meta"])  # the second is batched as an accelerator is
@given(st.lists(st.integers(0, 9), max_size=30), st.integers(1, 5), st.booleans())
def test_every_window_returns_in_order_from_a_batch_within_the_limit(device, counts, size, live):
    def read(group):
        assert len(group) <= (1 if live else size)
        scored = list(workers.map_windows((source, n) for source in group for n in range(counts[source])))
        return [[result for window, result in scored if window[0] == source] for source in group]

    def run(batch):
        assert len(batch) <= size
        return [100 * source + n for source, n in batch]

    with Workers(run, torch.device(device), size) as workers:
        results = list(workers.map_groups(read, range(len(counts)), live=live))
    assert results == [[100 * source + n for n in range(count)] for source, count in enumerate(counts)]
