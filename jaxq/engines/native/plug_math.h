// The mathematical functions of a plug that the processor or the C library gives. plug_elementary.h has the others.
#pragma once

#define JAXQ_LIBRARY_FUNCTIONS(X)                                                                                   \
  X(exp2) X(expm1) X(log2) X(sqrt) X(cbrt) X(sinh) X(cosh) X(atanh) X(asinh) X(tan) X(asin) X(acos) X(atan) X(erf)  \
  X(erfc) X(floor) X(ceil) X(rint) X(round) X(acosh)

namespace jaxq::math {

#ifdef __CUDACC__

template <class T>
using Words = u64;

#define JAXQ_USE(name) using ::name;
JAXQ_LIBRARY_FUNCTIONS(JAXQ_USE)
JAXQ_USE(fabs) JAXQ_USE(pow) JAXQ_USE(fmod) JAXQ_USE(atan2)
JAXQ_INLINE f64 library_sin(f64 x) { return ::sin(x); }
JAXQ_INLINE f64 library_cos(f64 x) { return ::cos(x); }
JAXQ_INLINE f64 multiply_add(f64 a, f64 b, f64 c) { return fma(a, b, c); }

#else

template <class T>
constexpr int kCount = sizeof(T) / sizeof(f64);

template <class T, int kLanes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(sizeof(T) * kLanes)));
};

template <class T>
struct VectorOf<T, 1> {
  using Type = T;
};

// The bits of each of T's lanes.
template <class T>
using Words = typename VectorOf<u64, kCount<T>>::Type;

template <class Function, class T>
JAXQ_INLINE T each_lane(Function function, T a, T b) {
  if constexpr (kCount<T> == 1)
    return function(a, b);
  else {
    for (int lane = 0; lane < kCount<T>; lane++) a[lane] = function(a[lane], b[lane]);
    return a;
  }
}

#define JAXQ_USE_AS(name, own) \
  template <class T>           \
  JAXQ_INLINE T name(T x) { return each_lane([](f64 a, f64) { return __builtin_##own(a); }, x, x); }
#define JAXQ_USE(name) JAXQ_USE_AS(name, name)
JAXQ_LIBRARY_FUNCTIONS(JAXQ_USE)
JAXQ_USE_AS(library_sin, sin) JAXQ_USE_AS(library_cos, cos)
#undef JAXQ_USE_AS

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
  if constexpr (kCount<T> == 1)
    return __builtin_fabs(x);
  else
    return bits_as<T>(bits_as<Words<T>>(x) & ~(1ull << 63));
}

// With one rounding, where the processor can.
template <class T>
JAXQ_INLINE T multiply_add(T a, T b, T c) {
#ifdef __AVX512F__
  constexpr int kUsualRounding = 4;
  if constexpr (kCount<T> == 8) return __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, kUsualRounding);
#endif
#ifdef __FMA__
  if constexpr (kCount<T> == 4) return __builtin_ia32_vfmaddpd256(a, b, c);
#endif
#if defined(__FMA__) || defined(__aarch64__)
  if constexpr (kCount<T> == 1)
    return __builtin_fma(a, b, c);
  else {
#pragma GCC unroll 8
    for (int lane = 0; lane < kCount<T>; lane++) c[lane] = __builtin_fma(a[lane], b[lane], c[lane]);
    return c;
  }
#else
  return a * b + c;
#endif
}

#endif
#undef JAXQ_USE

template <class T>
JAXQ_INLINE Words<T> words_of(T x) { return bits_as<Words<T>>(x); }

// Replaces each number of an array by a function of it. On the CPU, they fill the widest vectors, whatever run,
// stepsize or entry each belongs to.
#ifdef JAXQ_WARPS
#define JAXQ_ALL_AT_ONCE(function, array) \
  _Pragma("unroll") for (f64& x : array) x = math::function(x);
#else
#define JAXQ_LAMBDA __attribute__((always_inline))
#define JAXQ_ALL_AT_ONCE(function, array) math::all_at_once(array, [](auto x) JAXQ_LAMBDA { return math::function(x); });

#if defined(__AVX512F__)
constexpr int kWidest = 8;
#elif defined(__AVX__)
constexpr int kWidest = 4;
#else
constexpr int kWidest = 2;
#endif

template <class T>
JAXQ_INLINE f64 lane_of(T x, int lane) {
  if constexpr (kCount<T> == 1)
    return x;
  else
    return x[lane];
}

// From a function that gives each lane. Written out, so that the compiler sees whole halves being moved.
template <class T, class Lane>
JAXQ_INLINE T made_of(Lane lane) {
  if constexpr (kCount<T> == 1) return lane(0);
  else if constexpr (kCount<T> == 2) return T{lane(0), lane(1)};
  else if constexpr (kCount<T> == 4) return T{lane(0), lane(1), lane(2), lane(3)};
  else return T{lane(0), lane(1), lane(2), lane(3), lane(4), lane(5), lane(6), lane(7)};
}

template <class T, int kLength, class Function>
JAXQ_INLINE void all_at_once(T (&array)[kLength], Function function) {
  constexpr int kEach = kCount<T>, kAll = kLength * kEach, kEnough = kAll > 4 ? 8 : kAll > 2 ? 4 : kAll;
  constexpr int kWide = kEnough < kWidest ? kEnough : kWidest > kEach ? kWidest : kEach, kParts = kWide / kEach;
  using Wide = typename VectorOf<f64, kWide>::Type;
#pragma GCC unroll 64
  for (int first = 0; first < kLength; first += kParts) {
    const Wide values = function(made_of<Wide>([&](int i) JAXQ_LAMBDA {
      return lane_of(array[smaller(first + i / kEach, kLength - 1)], i % kEach);
    }));
#pragma GCC unroll 8
    for (int part = 0; part < kParts; part++)
      if (first + part < kLength)
        array[first + part] = made_of<T>([&](int i) JAXQ_LAMBDA { return lane_of(values, part * kEach + i); });
  }
}
#endif

}  // namespace jaxq::math
