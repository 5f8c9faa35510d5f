"""The order of commands, and what they make of a timer when they are applied in that order."""
