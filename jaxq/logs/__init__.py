"""Logs of transitions: the Log type and its readers."""
