// The mathematical functions of a plug, for f64 and f64s. The compiler writes out exp, log and tanh itself.
#pragma once

#define JAXQ_LIBRARY_FUNCTIONS(X)                                                                                   \
  X(exp2) X(expm1) X(log2) X(sqrt) X(cbrt) X(sinh) X(cosh) X(atanh) X(asinh) X(sin) X(cos) X(tan) X(asin) X(acos)   \
  X(atan) X(erf) X(erfc) X(floor) X(ceil) X(rint) X(round) X(acosh)

namespace jaxq::math {

#ifdef __CUDACC__

#define JAXQ_USE(name) using ::name;
JAXQ_LIBRARY_FUNCTIONS(JAXQ_USE)
JAXQ_USE(fabs) JAXQ_USE(pow) JAXQ_USE(fmod) JAXQ_USE(atan2)
JAXQ_INLINE f64 multiply_add(f64 a, f64 b, f64 c) { return fma(a, b, c); }

#else

template <class Function>
JAXQ_INLINE f64 each_lane(Function function, f64 a, f64 b) { return function(a, b); }

#if JAXQ_LANES > 1
template <class Function>
JAXQ_INLINE f64s each_lane(Function function, f64s a, f64s b) {
  for (int lane = 0; lane < JAXQ_LANES; lane++) a[lane] = function(a[lane], b[lane]);
  return a;
}
#endif

#define JAXQ_USE(name) \
  template <class T>   \
  JAXQ_INLINE T name(T x) { return each_lane([](f64 a, f64) { return __builtin_##name(a); }, x, x); }
JAXQ_LIBRARY_FUNCTIONS(JAXQ_USE)

template <class T>
JAXQ_INLINE T fmod(T a, T b) { return each_lane([](f64 x, f64 y) { return __builtin_fmod(x, y); }, a, b); }

template <class T>
JAXQ_INLINE T atan2(T a, T b) { return each_lane([](f64 y, f64 x) { return __builtin_atan2(y, x); }, a, b); }

template <class T>
JAXQ_INLINE T pow(T a, T b) {
  return each_lane([](f64 x, f64 y) { return y == 0 ? 1 : y == -1 ? 1 / x : __builtin_pow(x, y); }, a, b);
}

template <class T>
JAXQ_INLINE T fabs(T x) {
  if constexpr (sizeof(T) == sizeof(f64))
    return __builtin_fabs(x);
  else
    return bits_as<T>(bits_as<u64s>(x) & ~(1ull << 63));
}

// With one rounding, where the processor can.
template <class T>
JAXQ_INLINE T multiply_add(T a, T b, T c) {
#if defined(__FMA__) && JAXQ_LANES == 4
  if constexpr (sizeof(T) > sizeof(f64)) return __builtin_ia32_vfmaddpd256(a, b, c);
#endif
#if defined(__FMA__) || defined(__aarch64__)
  if constexpr (sizeof(T) == sizeof(f64))
    return __builtin_fma(a, b, c);
  else {
#pragma GCC unroll 8
    for (int lane = 0; lane < JAXQ_LANES; lane++) c[lane] = __builtin_fma(a[lane], b[lane], c[lane]);
    return c;
  }
#else
  return a * b + c;
#endif
}

#endif
#undef JAXQ_USE

}  // namespace jaxq::math
