"""Metrics and statistics over ranked lists."""
