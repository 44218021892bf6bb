"""Findings, a Query and a region to an Answer. Nothing here imports torch."""
