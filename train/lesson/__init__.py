"""A soup small enough to make in class."""
