"""Where commands come from. Each consumer is found through an entry point."""
