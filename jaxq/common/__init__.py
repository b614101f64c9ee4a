"""Plumbing that knows nothing of learning: messages, memory limits and safe writes."""
