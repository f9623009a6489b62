"""What holds in every training row and cannot be chance: how to find it, and how to keep it."""
