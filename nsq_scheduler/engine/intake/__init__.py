"""Commands in: batching, applying, dry runs."""
