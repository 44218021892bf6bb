"""The two papers' recipes."""
