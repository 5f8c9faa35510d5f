"""Real servers, a daemon in a subprocess, and the small tools that tests drive them with."""
