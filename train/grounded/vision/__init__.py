"""Training the networks that read the photo."""
