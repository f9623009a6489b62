"""Where a network runs, and in what precision."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import torch
from torch import Tensor

_CPU_CHUNK_ROWS, _GPU_CHUNK_ROWS = 2_048, 262_144
"""Within a CPU's cache, and enough to fill a GPU."""
_CPU_CHUNK_FLOATS = 2**22
"""Bounds the memory of a chunk whose rows are very wide."""
_CHUNK_SHARE = 1 / 16
"""Of a GPU's free memory, for one tensor. A pass through a network holds several at once."""


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype
    """The precision of matrix products. Weights and likelihoods are always float32."""

    @classmethod
    def choose(cls, *, enable_gpu: bool) -> Self:
        if enable_gpu and torch.cuda.is_available() and _has_kernels():
            device, is_fast = "cuda", torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            # torch's own capability is lower than the processor's if the user has capped it.
            has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
            device, is_fast = "cpu", has_avx512 and torch.cpu.get_capabilities()["avx512_bf16"]
        return cls(torch.device(device), torch.bfloat16 if is_fast else torch.float32)

    @classmethod
    def portable(cls) -> Self:
        """What every machine has."""
        return cls(torch.device("cpu"), torch.float32)

    def chunk_rows(self, width: int) -> int:
        """Rows to pass through a network at once, if its widest tensor has so many floats a row."""
        if self.device.type != "cuda":
            # Threads wait for each other between operations, so they need longer ones.
            most = _CPU_CHUNK_ROWS * min(torch.get_num_threads(), 2)
            return min(most, _CPU_CHUNK_FLOATS // width + 1)
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        room = (torch.cuda.mem_get_info(self.device)[0] + cached) * _CHUNK_SHARE / (4 * width)
        # A power of two, so that small changes in the free memory do not change the rounding.
        return min(2 ** int(np.log2(max(room, 1))), _GPU_CHUNK_ROWS)

    def map[Result](self, work: Callable[[int], Result], n_chunks: int) -> list[Result]:
        """The work on each chunk. On a CPU, a thread for each beats all threads on one."""
        n_threads = torch.get_num_threads()
        if self.device.type != "cpu" or min(n_threads, n_chunks) == 1 or 2 * n_chunks < n_threads:
            return list(map(work, range(n_chunks)))
        try:
            with ThreadPoolExecutor(n_threads, "chunk", torch.set_num_threads, (1,)) as pool:
                return list(pool.map(work, range(n_chunks)))
        finally:
            torch.set_num_threads(n_threads)  # Threads that start later take the last setting.

    def tensor(self, array: np.ndarray, dtype: torch.dtype | None = None) -> Tensor:
        return torch.as_tensor(array, dtype=dtype, device=self.device)

    def generator(self, rng: np.random.Generator) -> torch.Generator:
        return torch.Generator(self.device).manual_seed(int(rng.integers(2**63)))

    @contextmanager
    def isolated(self, *, training: bool) -> Iterator[None]:
        """Shut out the caller's gradient and autocast modes, and restore them afterwards."""
        with (
            _fixed_convolutions() if self.device.type == "cuda" else nullcontext(),
            torch.inference_mode(False),
            torch.set_grad_enabled(training),
            torch.autocast(self.device.type, enabled=False),
        ):
            yield


@contextmanager
def _fixed_convolutions() -> Iterator[None]:
    """The fastest add up in no fixed order. ``cudnn.flags`` fails if the caller set a precision."""
    cudnn = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark = before


@cache
def _has_kernels() -> bool:
    try:
        torch.ones(1, device="cuda").add_(1).item()
    except RuntimeError as error:
        warnings.warn(
            f"This build of torch cannot run on the GPU, so the CPU is used: {error}", stacklevel=2
        )
        return False
    return True
