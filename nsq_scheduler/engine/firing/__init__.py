"""Due timers out. `firing` claims them; `plain` and `full` fire the two forms of timer."""
