"""What a timer does. Each action is found through an entry point."""
