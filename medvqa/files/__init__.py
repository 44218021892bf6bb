"""Bytes to photos, masks and tables, and the one safe way to write a file."""
