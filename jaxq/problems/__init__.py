"""Problems: the MDP type, the ways to build one, and its exact solution."""
