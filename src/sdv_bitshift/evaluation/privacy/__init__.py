"""Attacks on synthetic rows, each run on training rows and, as a control, on held-out ones."""
