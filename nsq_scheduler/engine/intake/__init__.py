"""Commands in. `intake` batches them; `plain` and `full` apply them to the two forms of timer."""
