"""The step, in pure JAX: a source gives a transition, a rule learns from it, and recorders note the change."""
