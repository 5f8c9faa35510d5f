"""Commands as users write them, and how their bytes become requests."""
