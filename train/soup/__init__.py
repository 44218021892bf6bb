"""Fusing checkpoints into model soups."""
