"""Reading and building data sets of questions."""
