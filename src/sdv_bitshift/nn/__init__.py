"""ResBit for any torch model, and what our own networks share: device, optimiser and training."""

from sdv_bitshift.nn.bits import ResBitEmbedding, ResBitLoss

__all__ = ["ResBitEmbedding", "ResBitLoss"]
