"""From the arguments of `simulate` or `replay` to a Result, and on from one."""
