"""What a model sees of a table: its fields, and the codecs that sort their cells into classes."""
