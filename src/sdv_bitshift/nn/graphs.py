"""CUDA graphs. A training step is hundreds of tiny kernels, whose launches outlast their work."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_WARM_UP_RUNS = 2
"""Libraries make their handles and workspaces at first use, which a graph cannot record."""


class Replayed[Result]:
    """A function that is recorded at its first call on a GPU, and replayed from then on.

    It must read nothing back, and change nothing. Its inputs must keep their shapes, and each
    result overwrites the last. On any other device it is simply called.
    """

    def __init__(self, function: Callable[..., Result]) -> None:
        self._function = function
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *inputs: Tensor) -> Result:
        if not inputs[0].is_cuda:
            return self._function(*inputs)
        self._graph = self._graph or self._record(inputs)
        for recorded, new in zip(self._inputs, inputs, strict=True):
            recorded.copy_(new)
        self._graph.replay()
        return self._result

    def _record(self, inputs: Sequence[Tensor]) -> torch.cuda.CUDAGraph:
        self._inputs = [tensor.clone() for tensor in inputs]
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_RUNS):
                self._function(*self._inputs)
        # The caller's other threads may go on using the GPU.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            self._result = self._function(*self._inputs)
        return graph
