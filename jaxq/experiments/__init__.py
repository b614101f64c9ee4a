"""The papers' figures, and a test of each of their claims. `jaxq reproduce` runs them."""
