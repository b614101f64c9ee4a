"""The programs that jaxq is timed against.

Those in Numba are tuned by hand: every core, alias tables, one draw for all stepsizes, and sizes and rules as
compile-time constants, so that loops unroll. They average at constant cost, by adding each change to the average with
the share of the window that is still to come.
"""
