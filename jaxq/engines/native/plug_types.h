// The types and operations that a plug's text uses, on the CPU and on CUDA. jaxq/engines/compiler writes that text.
//
// A type that ends in "s", such as f64s, holds one number for each of JAXQ_LANES stepsizes. That is one on CUDA, and
// wherever each stepsize has a trajectory of its own.
// The plug defines JAXQ_TABLES, JAXQ_SHARED, JAXQ_STREAMS and JAXQ_AHEAD, which list its arrays, and two functions:
//   draw_ahead   finds what depends on the clock alone, such as a rule's random bits, for entry k of an Ahead
//   learn        takes one step in place, for each run that it has Inputs of
#pragma once

#include "stream.h"

namespace jaxq {

using i32 = int;
using i64 = long long;
using f32 = float;
using f64 = double;
using flag = bool;

#ifdef __CUDACC__
#define JAXQ_COPY memcpy
#define JAXQ_LOOP _Pragma("unroll 4")  // left alone, NVRTC unrolls long loops whole and takes many seconds
#define JAXQ_APART JAXQ_LOOP
#define JAXQ_SHORT JAXQ_LOOP
#define JAXQ_FEW _Pragma("unroll")  // so that its array stays in registers
#define JAXQ_ROUNDS _Pragma("unroll 1")
#define JAXQ_ARRAY
#define JAXQ_LARGE
#define JAXQ_IN_MEMORY(array)
#else
#define JAXQ_COPY __builtin_memcpy
#define JAXQ_LOOP
#ifdef __clang__
#define JAXQ_APART
#else
#define JAXQ_APART _Pragma("GCC ivdep")  // its rounds are independent, though GCC cannot tell the tables apart
#endif
#define JAXQ_SHORT _Pragma("GCC unroll 4")  // so that the loop around it can run in vector lanes
#define JAXQ_FEW JAXQ_APART
#define JAXQ_ROUNDS
#define JAXQ_ARRAY alignas(64)  // GCC 12 can read a row by aligned loads, and forget to align its array
#define JAXQ_LARGE static thread_local
#define JAXQ_IN_MEMORY(array) asm("" : "+m"(array))  // loading an entry costs less than taking it out of a vector
#endif

template <class To, class From>
JAXQ_INLINE To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  JAXQ_COPY(&to, &from, sizeof to);
  return to;
}

template <class T>
JAXQ_INLINE T larger(T a, T b) { return a > b ? a : b; }  // gives `b` if either is NaN

template <class T>
JAXQ_INLINE T smaller(T a, T b) { return a < b ? a : b; }

JAXQ_INLINE flag is_false(flag value) { return !value; }

}  // namespace jaxq

#ifdef JAXQ_WARPS
#include "plug_one_lane.h"
#else
#include "plug_lanes.h"
#endif
#include "plug_math.h"
#include "plug_elementary.h"

namespace jaxq {

template <class T>
JAXQ_INLINE T maximum(T a, T b) { return select(equal(a, a), larger(a, b), a); }  // NaN wins

template <class T>
JAXQ_INLINE T minimum(T a, T b) { return select(equal(a, a), smaller(a, b), a); }

template <class Flag, class Array, class Offset, class T>
JAXQ_INLINE void store_if(Flag valid, Array array, Offset offset, T value) {
  store(array, offset, select(valid, value, load(array, offset)));
}

// With a branch, for a condition that seldom fails.
template <class Flag, class Array, class Offset, class T>
JAXQ_INLINE void store_if_as_usual(Flag valid, Array array, Offset offset, T value) {
  if (rarely(is_false(valid))) return store_if(valid, array, offset, value);
  store(array, offset, value);
}

// A float as an integer: 0 for NaN, and the nearest end of the range for a value outside it.
template <class To>
JAXQ_INLINE To saturated_in_lanes(f64 a) {
  constexpr bool kSigned = To(-1) < 0;
  constexpr To kHigh = To(~0ull >> (64 - 8 * sizeof(To) + kSigned)), kLow = ~kHigh;
  constexpr f64 kBeyond = 2.0 * (kHigh / 2 + 1);
  const f64 number = a == a ? larger(a, f64(kLow)) : 0;
  const To whole = To(number < kBeyond ? number : 0);
  return number < kBeyond ? whole : kHigh;
}

template <class To>
JAXQ_INLINE To saturated(f64 a) {
#if defined(__x86_64__) && !defined(__CUDACC__)
  // This instruction takes any float, and gives the lowest integer for those that have none.
  typedef f64 Pair __attribute__((vector_size(16)));
  const i64 whole = __builtin_ia32_cvttsd2si64(Pair{a, a});
  if (To(-1) < 0 && !rarely(whole == i64(1ull << 63) || whole != To(whole))) return whole;
#endif
  return saturated_in_lanes<To>(a);
}

#if JAXQ_LANES == 1
template <class To>
JAXQ_INLINE To first_lane(To value) { return value; }
#else
template <class To, class Vector>
JAXQ_INLINE To first_lane(Vector values) { return values[0]; }

template <class To>
JAXQ_INLINE To saturated(f64s a) {
  To whole{};
  for (int lane = 0; lane < JAXQ_LANES; lane++) whole[lane] = saturated<decltype(+whole[0])>(a[lane]);
  return whole;
}

template <class To>
JAXQ_INLINE To saturated_in_lanes(f64s a) { return saturated<To>(a); }
#endif

// What ends in "in_lanes" is for a loop that the compiler is to put in vector lanes. Elsewhere it could be a branch.
template <class Flag, class T>
JAXQ_INLINE T select_in_lanes(Flag condition, T yes, T no) {
  if constexpr (sizeof(Flag) == sizeof(flag))
    return condition ? yes : no;
  else
    return select(condition, yes, no);
}

template <class T>
JAXQ_INLINE T maximum_in_lanes(T a, T b) {
  if constexpr (sizeof(equal(a, a)) == sizeof(flag))
    return a == a ? larger(a, b) : a;
  else
    return maximum(a, b);
}

template <class T>
JAXQ_INLINE T minimum_in_lanes(T a, T b) { return select_in_lanes(equal(a, a), smaller(a, b), a); }

// A comparison and a choice in one, which a processor can make without leaving its floating-point registers.
template <class Real, class T>
JAXQ_INLINE T if_equal(Real a, Real b, T yes, T no) { return select(equal(a, b), yes, no); }

template <class Real, class T>
JAXQ_INLINE T if_less(Real a, Real b, T yes, T no) { return select(less(a, b), yes, no); }

template <class Real, class T>
JAXQ_INLINE T if_at_most(Real a, Real b, T yes, T no) { return select(at_most(a, b), yes, no); }

#ifndef JAXQ_ROWS_AT_ONCE
template <class Array, class Offset>
JAXQ_INLINE f64s row_maximum(Array table, Offset first) {
  return maximum(maximum(load(table, first), load(table, first + 1)), maximum(load(table, first + 2), load(table, first + 3)));
}

template <class Array>
JAXQ_INLINE i64s greedy_mask(Array table, i64s first) {
  const f64s largest =
      larger(larger(load(table, first), load(table, first + 1)), larger(load(table, first + 2), load(table, first + 3)));
  i64s mask{};
  for (int i = 0; i < 4; i++) mask |= select(less(load(table, first + i), largest), i64s{}, spread(i64{1} << i));
  return mask;
}
#endif

// An array that all runs read. A single number is held by value, so that it can stay in a register.
template <class T, bool kSingle>
struct Shared {
  const T* values;
  T first;
};

template <bool kSingle, class T>
JAXQ_INLINE Shared<T, kSingle> shared_at(const T* values) { return {values, kSingle ? *values : T{}}; }

template <class T, bool kSingle, class Offset>
JAXQ_INLINE auto load(Shared<T, kSingle> array, Offset offset) {
  if constexpr (kSingle)
    return array.first;
  else
    return load(array.values, offset);
}

struct Inputs {
#define JAXQ_FIELD(k, type, size) Table<type> table##k;
  JAXQ_TABLES(JAXQ_FIELD)
#undef JAXQ_FIELD
#define JAXQ_FIELD(k, type, single) Shared<type, single> shared##k;
  JAXQ_SHARED(JAXQ_FIELD)
#undef JAXQ_FIELD
  f64s settings[JAXQ_SETTINGS];
};

struct Now {
  u32 seed_low, seed_high, run;
  i64 step;
};

struct Ahead {
#define JAXQ_FIELD(stream) u32 bits##stream[4 * kAhead];  // a block of the stream for each step
  JAXQ_STREAMS(JAXQ_FIELD)
#undef JAXQ_FIELD
#define JAXQ_FIELD(k, type) type drawn##k[kAhead];
  JAXQ_AHEAD(JAXQ_FIELD)
#undef JAXQ_FIELD
#ifndef JAXQ_WARPS
  char spacing[64];  // so that the runs do not compete for the same sets of the cache
#endif
};

}  // namespace jaxq
