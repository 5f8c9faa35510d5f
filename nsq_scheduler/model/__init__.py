"""Commands, timers and the rules that join them. No I/O."""
