"""Actions that take time: leasing, attempts, results."""
