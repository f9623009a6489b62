"""Table Residual Bit Diffusion: the network, its objective and its sampler."""
