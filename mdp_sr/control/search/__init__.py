"""The search on a simulator."""
