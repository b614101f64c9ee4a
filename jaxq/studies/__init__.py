"""A study: the checked arguments of one call to `simulate` or `replay`."""
