"""Adapting a fitted SGN model to a new domain. Nothing here changes what it is given."""
