"""The similarity-based generative network, and generation for a shifted domain."""
