"""Measuring every figure of a grounded model's card. Nothing here is used to choose anything."""
