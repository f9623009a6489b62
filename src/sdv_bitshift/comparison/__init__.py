"""Several synthesizers side by side: running them, scoring them and showing the result."""
