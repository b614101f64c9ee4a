// The arithmetic that q_learning.h needs, for one number and in the CPU's vector lanes.
#pragma once

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include <math.h>

#include "stream.h"

namespace jaxq {

#ifdef __AVX512F__
constexpr int kMostLanes = 8;
#else
constexpr int kMostLanes = 4;
#endif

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

JAXQ_INLINE double magnitude(double value) { return fabs(value); }

JAXQ_INLINE double widen(double value) { return value; }

JAXQ_INLINE double inverse_power(double base, double exponent) {
  return exponent == 0 ? 1 : exponent == 1 ? 1 / base : pow(base, -exponent);
}

JAXQ_INLINE bool any_fell(double largest, double before, double after) { return (before == largest) & (after < before); }

// Alignment is that of one lane: XLA promises no more than 16 bytes. Arm asks for no more than that of any vector,
// and GCC 15 for Arm crashes on the attribute.
#ifdef __aarch64__
#define JAXQ_ALIGNED(bytes)
#else
#define JAXQ_ALIGNED(bytes) aligned(bytes)
#endif
using f64x2 = double __attribute__((vector_size(16), JAXQ_ALIGNED(8)));
using f64x4 = double __attribute__((vector_size(32), JAXQ_ALIGNED(8)));
using f64x8 = double __attribute__((vector_size(64), JAXQ_ALIGNED(8)));
using f32x8 = float __attribute__((vector_size(32), JAXQ_ALIGNED(4)));

template <class Vector>
constexpr int kLanes = sizeof(Vector) / sizeof(Vector{}[0]);

template <class Vector>
JAXQ_INLINE Vector larger(Vector a, Vector b) { return a > b ? a : b; }

template <class Vector>
JAXQ_INLINE Vector multiply_add(Vector a, Vector b, Vector c) {
  if constexpr (sizeof(a[0]) == sizeof(float)) return a * b + c;
  for (int i = 0; i < kLanes<Vector>; i++) c[i] = multiply_add(double{a[i]}, double{b[i]}, double{c[i]});
  return c;
}

template <class Vector>
JAXQ_INLINE Vector magnitude(Vector value) {
  using Bits = decltype(value < value);
  return Vector(Bits(value) & ~Bits(-Vector{}));
}

template <class Vector>
JAXQ_INLINE Vector widen(Vector value) { return value; }
JAXQ_INLINE f64x8 widen(f32x8 value) { return __builtin_convertvector(value, f64x8); }

template <class Vector>
JAXQ_INLINE Vector inverse_power(Vector base, Vector exponent) {
  for (int i = 0; i < kLanes<Vector>; i++) base[i] = inverse_power(base[i], exponent[i]);
  return base;
}

template <class Vector>
JAXQ_INLINE bool any_fell(Vector largest, Vector before, Vector after) {
  const auto fell = (before == largest) & (after < before);
#ifdef __AVX512F__
  if constexpr (kLanes<Vector> == 8)
    return _mm512_mask_cmp_pd_mask(_mm512_cmp_pd_mask(before, largest, _CMP_EQ_OQ), after, before, _CMP_LT_OQ);
#endif
#ifdef __AVX2__
  if constexpr (kLanes<Vector> == 2) return _mm_movemask_pd(__m128d(fell));
  if constexpr (kLanes<Vector> == 4) return _mm256_movemask_pd(__m256d(fell));
#endif
  bool any = false;
  for (int i = 0; i < kLanes<Vector>; i++) any |= fell[i] != 0;
  return any;
}

#ifdef __AVX512F__
JAXQ_INLINE f64x8 larger(f64x8 a, f64x8 b) { return _mm512_max_pd(a, b); }
JAXQ_INLINE f64x8 multiply_add(f64x8 a, f64x8 b, f64x8 c) { return _mm512_fmadd_pd(a, b, c); }
#endif

#ifdef __AVX2__
JAXQ_INLINE f64x2 larger(f64x2 a, f64x2 b) { return _mm_max_pd(a, b); }
JAXQ_INLINE f64x4 larger(f64x4 a, f64x4 b) { return _mm256_max_pd(a, b); }
JAXQ_INLINE f32x8 larger(f32x8 a, f32x8 b) { return _mm256_max_ps(a, b); }
JAXQ_INLINE f64x2 multiply_add(f64x2 a, f64x2 b, f64x2 c) { return _mm_fmadd_pd(a, b, c); }
JAXQ_INLINE f64x4 multiply_add(f64x4 a, f64x4 b, f64x4 c) { return _mm256_fmadd_pd(a, b, c); }
JAXQ_INLINE f32x8 multiply_add(f32x8 a, f32x8 b, f32x8 c) { return _mm256_fmadd_ps(a, b, c); }

// In halves, because GCC builds a vector that is wider than a register on the stack.
JAXQ_INLINE void add_aged(f64x8& moment, f32x8 change, double age) {
  double* sums = reinterpret_cast<double*>(&moment);
  const __m256d low = _mm256_cvtps_pd(_mm256_castps256_ps128(change));
  const __m256d high = _mm256_cvtps_pd(_mm256_extractf128_ps(change, 1));
  _mm256_storeu_pd(sums, _mm256_fmadd_pd(low, _mm256_set1_pd(age), _mm256_loadu_pd(sums)));
  _mm256_storeu_pd(sums + 4, _mm256_fmadd_pd(high, _mm256_set1_pd(age), _mm256_loadu_pd(sums + 4)));
}
#endif

template <class Value, class Sum>
JAXQ_INLINE void add_aged(Sum& moment, Value change, double age) {
  moment = multiply_add(widen(change), age - Sum{}, moment);
}

}  // namespace jaxq
