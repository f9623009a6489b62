"""TRBD as the ResBit paper has it: Gaussian diffusion over bits and quantiles."""
