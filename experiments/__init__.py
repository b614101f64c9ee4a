"""The papers' figures, and a test of each of their claims. `jaxq reproduce` runs them.

A wheel holds this folder as `jaxq.experiments`, so its modules import each other by relative names.
"""
