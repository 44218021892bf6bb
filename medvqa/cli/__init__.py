"""The `medvqa` command."""
