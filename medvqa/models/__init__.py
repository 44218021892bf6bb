"""The networks, and the models that answer with them."""
