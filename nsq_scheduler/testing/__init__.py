"""A real scheduler for tests, as a pytest fixture, and the stand-in nsqd."""
