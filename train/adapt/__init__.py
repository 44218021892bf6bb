"""Adapting the grounded model to one clinic's photos."""
