"""A DataFrame as arrays and back: column formats, codecs, links and rules."""
