"""This node among the others: heartbeats, clocks, and what each can run."""
