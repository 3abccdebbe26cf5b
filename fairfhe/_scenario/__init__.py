"""Scenario files, and the overrides of their settings."""
