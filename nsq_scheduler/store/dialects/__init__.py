"""All that differs between databases, with a file for each."""
