"""The papers' diminishing stepsizes. Any Optax schedule works beside them."""

from .laws import by_visits, polynomial, rescaled_linear

__all__ = ["by_visits", "polynomial", "rescaled_linear"]
