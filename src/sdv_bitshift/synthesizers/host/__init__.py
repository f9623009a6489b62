"""All that touches private names of SDV and of its transformers. A new SDV can break only this."""
