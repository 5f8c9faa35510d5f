"""A run: the fire of an action that takes time, with all its attempts."""
