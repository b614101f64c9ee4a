// The arithmetic that q_learning.h and Philox need, in the CPU's vector lanes.
#pragma once

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "scalar.h"

namespace jaxq {

// Alignment is that of one lane: XLA promises no more than 16 bytes.
using f64x2 = double __attribute__((vector_size(16), aligned(8)));
using f64x4 = double __attribute__((vector_size(32), aligned(8)));
using f64x8 = double __attribute__((vector_size(64), aligned(8)));
using f32x8 = float __attribute__((vector_size(32), aligned(4)));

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
#ifdef __AVX2__
  if constexpr (kLanes<Vector> == 4) return _mm256_movemask_pd(__m256d(fell));
#endif
  bool any = false;
  for (int i = 0; i < kLanes<Vector>; i++) any |= fell[i] != 0;
  return any;
}

#ifdef __AVX2__
JAXQ_INLINE f64x2 larger(f64x2 a, f64x2 b) { return _mm_max_pd(a, b); }
JAXQ_INLINE f64x4 larger(f64x4 a, f64x4 b) { return _mm256_max_pd(a, b); }
JAXQ_INLINE f32x8 larger(f32x8 a, f32x8 b) { return _mm256_max_ps(a, b); }
JAXQ_INLINE f64x2 multiply_add(f64x2 a, f64x2 b, f64x2 c) { return _mm_fmadd_pd(a, b, c); }
JAXQ_INLINE f64x4 multiply_add(f64x4 a, f64x4 b, f64x4 c) { return _mm256_fmadd_pd(a, b, c); }
JAXQ_INLINE f32x8 multiply_add(f32x8 a, f32x8 b, f32x8 c) { return _mm256_fmadd_ps(a, b, c); }
JAXQ_INLINE f64x8 multiply_add(f64x8 a, f64x8 b, f64x8 c) { return a * b + c; }

// Four counters at once, each word in the low half of a 64-bit lane. The multiplier ignores the high halves.
struct FourWords {
  using Word = u64 __attribute__((vector_size(32)));
  JAXQ_INLINE void multiply(Word x, u32 factor, Word& high, Word& low) {
    low = Word(_mm256_mul_epu32(__m256i(x), _mm256_set1_epi64x(factor)));
    high = Word(_mm256_shuffle_epi32(__m256i(low), 0xF5));
  }
};
#endif

// Writes the words of `blocks` blocks from `first`, and may write those of three more.
JAXQ_INLINE void fill_bits(u64 seed, u32 run, u64 first, int blocks, u32* bits) {
#ifdef __AVX2__
  using Word = FourWords::Word;
  const auto join = [](Word low, Word high) { return _mm256_blend_epi32(__m256i(low), __m256i(high << 32), 0xAA); };
  Word block = Word{0, 2, 1, 3} + first;  // the order that the unpacking below undoes
  for (int i = 0; i < blocks; i += 4, block += 4) {
    Word x[4] = {block, block >> 32, Word{} + run, Word{} + kTransitionStream};
    philox<FourWords>(seed, x);
    const __m256i front = join(x[0], x[1]), back = join(x[2], x[3]);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(bits + 4 * i), _mm256_unpacklo_epi64(front, back));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(bits + 4 * i + 8), _mm256_unpackhi_epi64(front, back));
  }
#else
  for (int i = 0; i < blocks; i++) {
    u32 words[4];
    block_bits(seed, run, kTransitionStream, first + i, words);
    for (int j = 0; j < 4; j++) bits[4 * i + j] = words[j];
  }
#endif
}

}  // namespace jaxq
