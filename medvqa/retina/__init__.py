"""A photo to the retina, cut out and normalised."""
