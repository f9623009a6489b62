"""What every network shares: device, precision, optimiser and the training loop."""
