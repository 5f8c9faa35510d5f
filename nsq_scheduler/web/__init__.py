"""The HTTP API, the monitoring routes and the web UI."""
