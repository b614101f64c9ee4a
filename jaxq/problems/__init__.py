"""Problems: the MDP and Log types, their checks, and the exact solution of an MDP."""
