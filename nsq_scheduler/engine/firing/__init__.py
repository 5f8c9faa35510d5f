"""Due timers out: the sweep, the horizon, claiming, publishing."""
