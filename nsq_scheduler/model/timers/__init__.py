"""A timer: how commands and fires change it, and how it is stored."""
