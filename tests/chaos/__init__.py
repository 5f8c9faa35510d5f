"""Three daemons under steady traffic and seeded faults, judged from outside: `make chaos`."""
