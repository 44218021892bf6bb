"""Running the question network: text to a Query."""
