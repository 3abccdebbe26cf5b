"""Scenario files and tables: everything that users bring."""
