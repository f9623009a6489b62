"""Fitted state as plain values, and the migrations that open every released format."""
