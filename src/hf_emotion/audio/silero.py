"""Silero VAD's network, rearranged to score many frames at once.

The published graph convolves each frame's four spectra on their own, in matrix products that are too small to be
fast. Here each step of a convolution is one product over all the frames, and an FFT makes the spectra. The weights are
the published ones, and a test holds the probabilities to the published graph's.
"""

from functools import cache
from importlib.metadata import distribution

import numpy as np
import onnx
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

SPECTRUM_SAMPLES = 256
SPECTRUM_HOP = 128
REFLECTED_SAMPLES = 64
SPECTRA = 4  # of each frame
STRIDES = (1, 2, 2, 1)
MEMORY_SIZE = 128
BATCH_FRAMES = 64  # few enough to stay in the processor's cache
_HANN = np.hanning(SPECTRUM_SAMPLES + 1)[:-1].astype(np.float32)
_GRAPH = """
<ir_version: 9, opset_import: ["": 17]>
silero (float[frames, streams, 516] x0, float[1, streams, 128] hidden, float[1, streams, 128] cell)
    => (float[frames, 1, streams, 1] speech, float[1, streams, 128] next_hidden, float[1, streams, 128] next_cell)
{
    last_axis = Constant <value_ints = [-1]> ()
    %s
    outputs, next_hidden, next_cell = LSTM <hidden_size = 128> (x4, lstm0, lstm1, lstm2, , hidden, cell)
    rectified = Relu(outputs)
    product = MatMul(rectified, output_weight)
    logits = Add(product, output_bias)
    speech = Sigmoid(logits)
}
"""
_STEP = """
    span{n} = Slice(x{layer}, start{n}, stop{n}, last_axis)
    product{n} = MatMul(span{n}, weight{n})  sum{n} = Add(product{n}, bias{n})  step{n} = Relu(sum{n})
"""


def silero_path() -> str:
    """Find the published graph by path, because importing silero_vad sets torch to one thread for the whole process."""
    return str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx"))


class Silero:
    """Runs the network on several streams side by side. Its memory carries over from call to call."""

    def __init__(self, streams: int) -> None:
        self._hidden = self._cell = np.zeros((1, streams, MEMORY_SIZE), np.float32)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """Map (frames, streams, 576) samples to the probability of speech, (frames, streams)."""
        starts = range(0, len(frames), BATCH_FRAMES)
        return np.concatenate([self._run(frames[start : start + BATCH_FRAMES]) for start in starts])

    def _run(self, frames: np.ndarray) -> np.ndarray:
        padded = np.concatenate([frames, frames[..., -2 : -2 - REFLECTED_SAMPLES : -1]], axis=-1)
        pieces = sliding_window_view(padded, SPECTRUM_SAMPLES, axis=-1)[..., ::SPECTRUM_HOP, :]
        spectra = np.abs(fft.rfft(pieces * _HANN)).reshape(*frames.shape[:2], -1)
        inputs = {"x0": spectra, "hidden": self._hidden, "cell": self._cell}
        speech, self._hidden, self._cell = _session().run(None, inputs)
        return speech.reshape(frames.shape[:2])


@cache
def _session() -> onnxruntime.InferenceSession:
    graph = onnx.load(silero_path()).graph
    published = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    *convolutions, output = [node.input for node in graph.node if node.op_type == "Conv"][1:]  # the first is the STFT
    [lstm] = [node.input for node in graph.node if node.op_type == "LSTM"]
    text, weights = _unroll([(published[kernel], published[bias]) for _, kernel, bias in convolutions])
    weights |= {f"lstm{number}": published[name] for number, name in enumerate(lstm[1:4])}
    weights |= {"output_weight": published[output[1]][0], "output_bias": published[output[2]]}
    model = onnx.parser.parse_model(_GRAPH % text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def _unroll(convolutions: list[tuple[np.ndarray, np.ndarray]]) -> tuple[str, dict[str, np.ndarray]]:
    """Return the nodes and constants of (out, in, 3) convolutions with a padding of 1, which is never multiplied."""
    text = ""
    constants: dict[str, np.ndarray] = {}
    steps = SPECTRA
    for layer, ((kernel, bias), stride) in enumerate(zip(convolutions, STRIDES, strict=True)):
        outputs, inputs, _ = kernel.shape
        names = []
        for centre in range(0, steps, stride):
            name = f"{layer}_{centre}"
            start, stop = max(centre - 1, 0), min(centre + 2, steps)
            weight = kernel.T[start - centre + 1 : stop - centre + 1].reshape(-1, outputs)
            constants |= {f"start{name}": np.array([start * inputs]), f"stop{name}": np.array([stop * inputs])}
            constants |= {f"weight{name}": weight, f"bias{name}": bias}
            text += _STEP.format(n=name, layer=layer)
            names.append(f"step{name}")
        text += f"x{layer + 1} = Concat <axis = -1> ({', '.join(names)})"
        steps = len(names)
    return text, constants
