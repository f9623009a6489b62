"""ResBit codes in any torch model: as a condition, and as classification labels."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sdv_bitshift import resbit


class ResBitEmbedding(nn.Module):
    """Turn class indices into bits, where a model would take one-hot vectors. It has no weights.

    Args:
        num_classes: Indices run from 0 to one less than this.

    Examples:
        >>> embedding = ResBitEmbedding(50)
        >>> embedding.num_bits
        11
        >>> embedding(torch.tensor([38]))
        tensor([[1., 1., 1., 1., 1., 0., 1., 1., 1., 0., 0.]])
    """

    codes: Tensor

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.num_classes, self.num_bits = num_classes, resbit.code_width(num_classes)
        codes = resbit.encode(np.arange(num_classes), num_classes)
        self.register_buffer("codes", torch.tensor(codes).contiguous(), persistent=False)
        # Empty, and only there to follow the module's float dtype.
        self.register_buffer("precision", torch.empty(0), persistent=False)

    def forward(self, indices: Tensor) -> Tensor:
        """Indices of any shape, to zeros and ones ``(..., num_bits)``."""
        return functional.embedding(indices, self.codes).to(self.get_buffer("precision").dtype)


class ResBitLoss(nn.Module):
    """Train a classifier with one logit per bit, where cross-entropy needs one per class.

    Args:
        num_classes: Labels run from 0 to one less than this.

    Examples:
        >>> loss = ResBitLoss(50)
        >>> logits = 20 * ResBitEmbedding(50)(torch.tensor([38, 2])) - 10
        >>> loss.decode(logits)
        tensor([38,  2])
        >>> bool(loss(logits, torch.tensor([38, 2])) < 0.001)
        True
    """

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.embedding = ResBitEmbedding(num_classes)
        self.num_bits = self.embedding.num_bits
        self._widths = resbit.block_widths(num_classes)

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The mean cross-entropy of ``(..., num_bits)`` logits, without scoring every class.

        A class's logit is the sum of those of its set bits. A real code has full blocks, then one
        that is partly filled, then empty ones, so the softmax's total is a sum over blocks.
        """
        blocks, totals = self._blocks(logits), []
        before = logits.new_zeros((), dtype=torch.float32)
        for place, block in enumerate(blocks, start=1):
            total = before + functional.softplus(block).sum(-1)
            if place < len(blocks):  # This block full is the next block empty.
                chance_not_full = -torch.expm1(functional.logsigmoid(block).sum(-1))
                total = total + chance_not_full.clamp(min=1e-30).log()
            totals.append(total)
            before = before + block.sum(-1)
        own = (logits.float() * self.embedding(labels)).sum(-1)
        return (torch.stack(totals or [own]).logsumexp(0) - own).mean()

    def decode(self, logits: Tensor) -> Tensor:
        """The likeliest class of each row, again block by block."""
        blocks = self._blocks(logits)
        if not blocks:
            return torch.zeros_like(logits[..., 0], dtype=torch.int64)
        scores, indices = [], []
        score_before, index_before = logits.new_zeros((), dtype=torch.float32), 0
        for block in blocks:
            worth = 2 ** torch.arange(block.shape[-1] - 1, -1, -1, device=block.device)
            scores.append(score_before + block.relu().sum(-1))
            indices.append(index_before + ((block > 0) * worth).sum(-1))
            score_before = score_before + block.sum(-1)
            index_before += 2 ** block.shape[-1] - 1
        best = torch.stack(scores, -1).argmax(-1, keepdim=True)
        return torch.stack(indices, -1).gather(-1, best).squeeze(-1)

    def _blocks(self, logits: Tensor) -> list[Tensor]:
        """None for a single class."""
        if logits.shape[-1] != self.num_bits:
            raise ValueError(f"Expected logits (..., {self.num_bits}), got {tuple(logits.shape)}.")
        return list(logits.float().split(self._widths, dim=-1)) if self._widths else []
