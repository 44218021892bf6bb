"""Checkpoints, devices, and running the networks to get Findings and a Query."""
