"""Where a network runs, and in what precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype
    """The precision of matrix products. Weights and likelihoods are always float32."""

    @classmethod
    def choose(cls, *, enable_gpu: bool) -> Self:
        if enable_gpu and torch.cuda.is_available():
            device, is_fast = "cuda", torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
            device, is_fast = "cpu", has_avx512 and torch.cpu._is_avx512_bf16_supported()
        return cls(torch.device(device), torch.bfloat16 if is_fast else torch.float32)

    @property
    def chunk_rows(self) -> int:
        """Rows to pass through a network at once: within a CPU's cache, or enough to fill a GPU."""
        return 1_024 if self.device.type == "cpu" else 262_144

    def tensor(self, array: np.ndarray, dtype: torch.dtype | None = None) -> Tensor:
        return torch.as_tensor(array, dtype=dtype, device=self.device)

    def generator(self, rng: np.random.Generator) -> torch.Generator:
        return torch.Generator(self.device).manual_seed(int(rng.integers(2**63)))

    @contextmanager
    def isolated(self, *, training: bool) -> Iterator[None]:
        """Shut out the caller's gradient and autocast modes, and restore them afterwards."""
        with (
            torch.inference_mode(False),
            torch.set_grad_enabled(training),
            torch.autocast(self.device.type, enabled=False),
        ):
            yield
