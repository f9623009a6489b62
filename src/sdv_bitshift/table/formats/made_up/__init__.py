"""Made-up ids, names, contacts and text, of the same kind and form as the real ones."""
