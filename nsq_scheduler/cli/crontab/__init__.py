"""`import crontab`: a crontab as a file of timers, and a script for each job."""
