"""Rows from any model: conditions, and the loop that proposes, checks and retries."""
