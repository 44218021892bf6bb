"""Running the image networks: a view to Findings."""
