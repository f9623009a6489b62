"""Histories and related tables: a child row is a row whose context is given."""
