"""The step, in pure JAX: a source gives a transition, a rule learns from it, and recorders note the change.

Start with `step.py`. docs/architecture.md has the whole picture.
"""
