"""Background jobs: walking tags, relaying the outbox, purging."""
