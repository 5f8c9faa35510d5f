"""Reads for people and their tools, in transactions too short to make a timer late."""
