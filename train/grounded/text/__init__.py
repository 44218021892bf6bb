"""Training the network that reads the question."""
