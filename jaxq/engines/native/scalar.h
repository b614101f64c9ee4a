// The arithmetic that q_learning.h needs, for one number.
#pragma once

#include <math.h>

#include "stream.h"

namespace jaxq {

// Gives `b` if `a` is NaN.
JAXQ_INLINE double larger(double a, double b) { return a > b ? a : b; }

// Fused by hand, with contraction off, so that a run's bits do not depend on how the compiler unrolled its loop.
JAXQ_INLINE double multiply_add(double a, double b, double c) {
#if defined(__FMA__) || defined(__aarch64__)
  return fma(a, b, c);
#else
  return a * b + c;
#endif
}

JAXQ_INLINE double widen(double value) { return value; }

JAXQ_INLINE double inverse_power(double base, double exponent) {
  return exponent == 0 ? 1 : exponent == 1 ? 1 / base : pow(base, -exponent);
}

JAXQ_INLINE bool any_fell(double largest, double before, double after) { return (before == largest) & (after < before); }

}  // namespace jaxq
