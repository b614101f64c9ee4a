"""The state of many runs on the host, and reading what their recorders hold."""
