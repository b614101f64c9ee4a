// A plug's operations in the CPU's vector lanes. It includes no system header, as those take longer than the plug.
#pragma once

namespace jaxq {

#if JAXQ_LANES == 1
#define JAXQ_VECTOR(type) \
  using type##s = type;   \
  JAXQ_INLINE type spread(type value) { return value; }
#else
#define JAXQ_VECTOR(type)                                                           \
  typedef type type##s __attribute__((vector_size(sizeof(type) * JAXQ_LANES)));     \
  JAXQ_INLINE type##s spread(type value) { return value - type##s{}; }
#endif
JAXQ_VECTOR(i32) JAXQ_VECTOR(i64) JAXQ_VECTOR(u32) JAXQ_VECTOR(u64) JAXQ_VECTOR(f32) JAXQ_VECTOR(f64)
#undef JAXQ_VECTOR

#if JAXQ_LANES == 1
using flags = flag;
JAXQ_INLINE flag spread(flag value) { return value; }
#else
using flags = i64s;  // every bit of a lane is set where it is true
JAXQ_INLINE flags spread(flag value) { return spread(-i64{value}); }
JAXQ_INLINE flags is_false(flags value) { return ~value; }

template <class Vector>
JAXQ_INLINE Vector select(flags condition, Vector yes, Vector no) {
  return __builtin_convertvector(condition, decltype(yes == no)) ? yes : no;
}
#endif

constexpr int kAhead = 128;

template <class T, class = void>
constexpr bool kVector = false;
template <class T>
constexpr bool kVector<T, decltype(void(T{}[0]))> = true;

template <class To, class From>
JAXQ_INLINE To convert(From value) {
  if constexpr (kVector<From>)
    return __builtin_convertvector(value, To);
  else
    return To(value);
}

template <class Answer>
JAXQ_INLINE auto as_flags(Answer answer) {
  if constexpr (kVector<Answer>)
    return convert<flags>(answer);
  else
    return answer;
}

template <class T>
JAXQ_INLINE auto equal(T a, T b) { return as_flags(a == b); }

template <class T>
JAXQ_INLINE auto less(T a, T b) { return as_flags(a < b); }

template <class T>
JAXQ_INLINE auto at_most(T a, T b) { return as_flags(a <= b); }

template <class T>
auto bits_like(T) {
  if constexpr (sizeof(T) == 8) return u64{};
  else if constexpr (sizeof(T) == 4) return u32{};
  else return (unsigned char){};
}

// Without a branch: the condition is often a coin toss, such as whether an episode has ended.
template <class T>
JAXQ_INLINE T select(flag condition, T yes, T no) {
  using Bits = decltype(bits_like(yes));
  const Bits kept = bits_as<Bits>(yes), dropped = bits_as<Bits>(no);
  return bits_as<T>(Bits(dropped ^ ((kept ^ dropped) & -Bits{condition})));
}

#if JAXQ_LANES > 1
// An index is chosen by a conditional move, once the compiler cannot put off loading either one.
JAXQ_INLINE u32 select(flag condition, u32 yes, u32 no) {
  asm("" : "+r"(yes), "+r"(no));
  return __builtin_expect_with_probability(condition, 1, 0.5) ? yes : no;
}
#endif

// Whether a condition that is seldom true holds in any lane.
template <class Flag>
JAXQ_INLINE flag rarely(Flag condition) {
  if constexpr (kVector<Flag>) {
    i64 any = 0;
#pragma GCC unroll 8
    for (int lane = 0; lane < sizeof condition / sizeof condition[0]; lane++) any |= condition[lane];
    return __builtin_expect(any != 0, 0);
  } else
    return __builtin_expect(condition, 0);
}

#if defined(__AVX512F__) && JAXQ_LANES == 8 && !defined(__clang__)  // which finds these instructions by itself
JAXQ_INLINE f64s maximum(f64s a, f64s b) {
  constexpr int kUsualRounding = 4;
  const auto is_number = __builtin_ia32_cmppd512_mask(a, a, 0, -1, kUsualRounding);
  return __builtin_ia32_maxpd512_mask(a, b, a, is_number, kUsualRounding);
}
#endif

#if defined(__AVX__) && JAXQ_LANES == 4
JAXQ_INLINE f64s larger(f64s a, f64s b) { return __builtin_ia32_maxpd256(a, b); }
#if defined(__AVX512VL__) && !defined(__clang__)  // which finds the masked instruction by itself
JAXQ_INLINE f64s maximum(f64s a, f64s b) {
  return __builtin_ia32_maxpd256_mask(a, b, a, __builtin_ia32_cmppd256_mask(a, a, 0, -1));
}
#endif
#elif defined(__SSE2__) && JAXQ_LANES == 2
JAXQ_INLINE f64s larger(f64s a, f64s b) { return __builtin_ia32_maxpd(a, b); }
#endif

#ifdef __AVX__
// Written in C++, these choices become branches, or pass floats through the integer registers.
#define JAXQ_BLEND(name, compare)                                                       \
  JAXQ_INLINE f64 name(f64 a, f64 b, f64 yes, f64 no) {                                 \
    f64 mask, chosen;                                                                   \
    asm(compare " %2, %1, %0" : "=x"(mask) : "x"(a), "x"(b));                           \
    asm("vblendvpd %3, %2, %1, %0" : "=x"(chosen) : "x"(no), "x"(yes), "x"(mask));      \
    return chosen;                                                                      \
  }
JAXQ_BLEND(if_equal, "vcmpeqsd") JAXQ_BLEND(if_less, "vcmpltsd") JAXQ_BLEND(if_at_most, "vcmplesd")
#undef JAXQ_BLEND

// Every bit set is a NaN, so NaN wins without a branch.
#define JAXQ_EXTREME(name, instruction)                                                 \
  JAXQ_INLINE f64 name(f64 a, f64 b) {                                                  \
    f64 extreme, is_nan;                                                                \
    asm(instruction " %2, %1, %0" : "=x"(extreme) : "x"(a), "x"(b));                    \
    asm("vcmpunordsd %2, %1, %0" : "=x"(is_nan) : "x"(a), "x"(b));                      \
    asm("vorpd %1, %0, %0" : "+x"(extreme) : "x"(is_nan));                              \
    return extreme;                                                                     \
  }
JAXQ_EXTREME(maximum, "vmaxsd") JAXQ_EXTREME(minimum, "vminsd")
#undef JAXQ_EXTREME

JAXQ_INLINE i64 if_less(f64 a, f64 b, i64 yes, i64 no) {
  asm("vucomisd %1, %2; cmova %3, %0" : "+r"(no) : "xm"(a), "x"(b), "r"(yes) : "cc");
  return no;
}
#endif

#if defined(__AVX2__) && JAXQ_LANES == 1
#define JAXQ_ROWS_AT_ONCE
typedef f64 Row __attribute__((vector_size(32), aligned(8), may_alias));
typedef i64 RowFlags __attribute__((vector_size(32)));

// NaN wins, as in `maximum`.
JAXQ_INLINE Row larger_of_each(Row a, Row b) {
  constexpr int kUnordered = 3;
  return Row(RowFlags(__builtin_ia32_maxpd256(a, b)) | RowFlags(__builtin_ia32_cmppd256(a, b, kUnordered)));
}

JAXQ_INLINE f64 row_maximum(const f64* table, i64 first) {
  const Row row = *reinterpret_cast<const Row*>(table + first);
  const Row halves = larger_of_each(row, Row{row[1], row[0], row[3], row[2]});
  return larger_of_each(halves, Row{halves[2], halves[3], halves[0], halves[1]})[0];
}

JAXQ_INLINE i64 greedy_mask(const f64* table, i64 first) {
  constexpr int kNotLess = 5;
  const Row row = *reinterpret_cast<const Row*>(table + first);
  const Row pairs = __builtin_ia32_maxpd256(row, Row{row[1], row[0], row[3], row[2]});
  const Row all = __builtin_ia32_maxpd256(pairs, Row{pairs[2], pairs[3], pairs[0], pairs[1]});
  return __builtin_ia32_movmskpd256(__builtin_ia32_cmppd256(row, Row{all[0], all[0], all[0], all[0]}, kNotLess));
}
#endif

// Tables lie [entry][lane]. They are copied in and out, as XLA does not promise a vector's alignment.
template <class Vector>
using Table = Vector*;

// Indexed as an array, an address fits in one instruction. GCC would take a pointer's sum apart, and hold the parts.
template <class T>
using Entries = T[];

template <class T>
JAXQ_INLINE T load(const T* array, i64 offset) {
  if constexpr (!kVector<T>) return (*reinterpret_cast<const Entries<T>*>(array))[offset];
  T value;
  __builtin_memcpy(&value, static_cast<const void*>(array + offset), sizeof value);
  return value;
}

template <class T>
JAXQ_INLINE void store(T* array, i64 offset, T value) {
  if constexpr (kVector<T>)
    __builtin_memcpy(static_cast<void*>(array + offset), &value, sizeof value);
  else
    (*reinterpret_cast<Entries<T>*>(array))[offset] = value;
}

#if JAXQ_LANES > 1
// Each lane has an offset of its own, as after an argmax.
template <class T>
JAXQ_INLINE auto load(const T* array, i64s offset) {
  if constexpr (kVector<T>) {
    T values{};
#pragma GCC unroll 8
    for (int lane = 0; lane < JAXQ_LANES; lane++) values[lane] = load(array, offset[lane])[lane];
    return values;
  } else {
    auto values = spread(T{});
#pragma GCC unroll 8
    for (int lane = 0; lane < JAXQ_LANES; lane++) values[lane] = spread(array[offset[lane]])[0];
    return values;
  }
}

template <class Vector>
JAXQ_INLINE void store(Vector* array, i64s offset, Vector values) {
#pragma GCC unroll 8
  for (int lane = 0; lane < JAXQ_LANES; lane++) {
    const auto value = values[lane];
    __builtin_memcpy(reinterpret_cast<char*>(array + offset[lane]) + lane * sizeof value, &value, sizeof value);
  }
}
#endif

}  // namespace jaxq
