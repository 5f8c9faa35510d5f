"""The chores: walking tags, relaying the outbox, purging."""
