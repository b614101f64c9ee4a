// exp, log, sin and their kin in plain operations, for one f64 or a vector of any length.
//
// They then run in vector lanes, and their bits do not depend on the number of lanes, neither of which the C library
// can promise. Like XLA on the CPU, they take numbers below 2.2e-308 as zero.
#pragma once

namespace jaxq::math {

constexpr f64 kRounder = 0x1.8p52;  // adding it rounds to a whole number, and leaves that in the lowest bits
constexpr f64 kLogTwoHigh = 0x1.62e42fee00000p-1, kLogTwoLow = 0x1.a39ef35793c76p-33;
constexpr f64 kTiny = 0x1p-1022, kLargest = 0x1.fffffffffffffp1023;
constexpr u64 kSign = 1ull << 63, kInfinity = 0x7FF0000000000000, kNan = 0x7FF8000000000000;  // as bits

template <class T>
JAXQ_INLINE T like(T, f64 value) { return value - T{}; }

template <class T>
JAXQ_INLINE T like(T, u64 bits) { return bits_as<T>(bits + Words<T>{}); }

// c[kFirst] + c[kFirst + kStride]·x + …, as its even and its odd terms, which need not wait for each other.
template <int kFirst, int kStride, class T, int kTerms>
JAXQ_INLINE T terms(T x, const f64 (&c)[kTerms]) {
  if constexpr (kFirst + kStride >= kTerms)
    return like(x, c[kFirst]);
  else
    return multiply_add(terms<kFirst + kStride, 2 * kStride>(x * x, c), x, terms<kFirst, 2 * kStride>(x * x, c));
}

// The constant term is the largest, and is added last. Unless a comment says otherwise, the coefficients are those of
// Taylor's series, shortened by Chebyshev economisation.
template <class T, int kTerms>
JAXQ_INLINE T polynomial(T x, const f64 (&c)[kTerms]) { return multiply_add(terms<1, 1>(x, c), x, like(x, c[0])); }

// exp(x) is 2^k·(1 + slope·r), where x = k·log 2 + r.
template <class T>
struct Exponential {
  T r, slope;
  Words<T> k_as_exponent;
};

template <class T>
JAXQ_INLINE Exponential<T> exponential(T x) {
  const T rounded = multiply_add(x, like(x, 0x1.71547652b82fep+0), like(x, kRounder)), k = rounded - kRounder;
  const T r = multiply_add(k, like(x, -kLogTwoLow), multiply_add(k, like(x, -kLogTwoHigh), x));
  const T slope = polynomial(r, {1.0, 0.5000000000000006, 0.1666666666666668, 0.04166666666657308, 0.00833333333331959,
                             0.0013888888932511072, 0.00019841269890071613, 2.4801504318888373e-05,
                             2.75572408926159e-06, 2.7626368812298987e-07, 2.5110047135431707e-08});
  return {r, slope, words_of(rounded) << 52};
}

template <class T>
JAXQ_INLINE T exp(T x) {
  const Exponential<T> parts = exponential(x);
  const T value = bits_as<T>(words_of(multiply_add(parts.slope, parts.r, like(x, 1.0))) + parts.k_as_exponent);
  const T unless_large = x < -708.0 ? T{} : value;
  return x <= 709.782712893384 ? unless_large : x + like(x, kInfinity);  // NaN stays NaN
}

// With x = 2^k·m and m from √½ to √2, log m is 2·atanh(s), where s = (m − 1) / (m + 1).
template <class T>
JAXQ_INLINE T log(T x) {
  constexpr u64 kOne = 0x3FF0000000000000, kRootHalf = 0x3FE6A09E667F3BCD, kFraction = (1ull << 52) - 1;
  const Words<T> bits = words_of(x) + (kOne - kRootHalf);
  const T m = bits_as<T>((bits & kFraction) + kRootHalf);
  const T k = bits_as<T>(bits >> 52 | words_of(kRounder)) - (kRounder + 1023);
  const T s = (m - 1.0) / (m + 1.0), square = s * s;
  const T series = polynomial(square, {0.666666666666667, 0.3999999999989895, 0.28571428626199113, 0.22222211101879027,
                              0.18182891314269, 0.15331654528864483, 0.1461722010170369});
  const T small = multiply_add(s * square, series, multiply_add(k, like(x, kLogTwoLow), s + s));
  const T value = x <= kLargest ? multiply_add(k, like(x, kLogTwoHigh), small) : x;
  const T not_positive = x <= -kTiny ? like(x, kNan) : like(x, kSign | kInfinity);
  return x < kTiny ? not_positive : value;
}

template <class T>
JAXQ_INLINE T log1p(T x) {
  const T total = x + 1.0, value = log(total), lost = x - (total - 1.0);
  const T mended = x == 0.0 ? x : value + lost / total;  // −0 stays −0
  return fabs(value) <= kLargest ? mended : value;
}

template <class T>
JAXQ_INLINE T with_sign_of(T x, T size) { return bits_as<T>(words_of(size) | (words_of(x) & kSign)); }

template <class T>
JAXQ_INLINE T tanh(T x) {
  const T doubled = fabs(x) * -2.0;
  const Exponential<T> parts = exponential(doubled <= -80.0 ? like(x, -80.0) : doubled);
  const T power = bits_as<T>(words_of(1.0) + parts.k_as_exponent);
  const T less_one = multiply_add(power, parts.slope * parts.r, power - 1.0);  // exp(−2|x|) − 1
  return with_sign_of(x, fabs(less_one / (less_one + 2.0)));
}

// As in Giles (2011), "Approximating the erfinv function", the result over x is a smooth function of w. One polynomial,
// which interpolates it at Chebyshev's points, serves every w that float64 can give.
template <class T>
JAXQ_INLINE T erf_inv(T x) {
  const T w = -log((1.0 - x) * (1.0 + x)), t = 39.0 / (w + 14.0) - 1.78125;
  const T ratio = polynomial(t, {
      2.6428184138510207, -2.1809282810717856, 0.44876082536957573, -0.279396562947024, 0.23526019355575142,
      0.0643133524271468, 0.08313448186888032, -0.08698764388001186, -0.08530672200432508, -0.018281960654309003,
      0.06065148111630455, 0.043753414775565595, -0.005678974279009999, -0.031200331446869674, -0.019241788668471847,
      0.003661552342476576, 0.017281875683511604, 0.011501244514722016, -0.003795274408125401, -0.011152677052443874,
      -0.00567213305871565, 0.0033477060568012245, 0.006933725060667018, 0.003092190560525757, -0.0034912994597039505,
      -0.004962552197863766, 0.00012021617609441183, 0.0036744679438698853, 0.0011641376209683728,
      -0.0017610342819856844, -0.0009362619665147226, 0.0005599384947771713, 0.00039187084499987975,
      -0.00010872874624648874, -9.171611772776691e-05, 9.82655148583945e-06, 9.548871427723475e-06});
  return x * (w > kLargest ? w : ratio);
}

// sin(x + kQuarters·π/2), for |x| up to kModerate. Up to there, k times each of the first two parts of π/2 is exact.
constexpr f64 kModerate = 1e6;

template <int kQuarters, class T>
JAXQ_INLINE T turned_sine(T x) {
  const T rounded = multiply_add(x, like(x, 0x1.45f306dc9c883p-1), like(x, kRounder)), k = rounded - kRounder;
  T r = multiply_add(k, like(x, -0x1.921fb544p+0), x);
  r = multiply_add(k, like(x, -0x1.0b4611a6p-34), r);
  r = multiply_add(k, like(x, -0x1.3198a2e037073p-69), r);
  const T square = r * r;
  const T odd = polynomial(square, {-0.16666666666666666, 0.008333333333330946, -0.00019841269836755419,
                           2.7557316100836803e-06, -2.5051131474663988e-08, 1.5918101877910613e-10});
  const T even = polynomial(square, {1.0, -0.5, 0.041666666666666664, -0.0013888888888887395, 2.480158729876363e-05,
                            -2.755731727061801e-07, 2.0876146029590015e-09, -1.1382614811253895e-11});
  const Words<T> sine = words_of(with_sign_of(r, multiply_add(r * square, odd, r))), cosine = words_of(even);
  // Chosen by their bits, since a branch on the quarter would often be mispredicted.
  const Words<T> quarter = words_of(rounded) + kQuarters, is_odd = -(quarter & 1);
  return bits_as<T>(((cosine & is_odd) | (sine & ~is_odd)) ^ (quarter << 62 & kSign));
}

// These have no branch, so a loop around them can run in vector lanes.
template <class T>
JAXQ_INLINE T moderate_sin(T x) { return turned_sine<0>(x); }

template <class T>
JAXQ_INLINE T moderate_cos(T x) { return turned_sine<1>(x); }

template <int kQuarters, class T>
JAXQ_INLINE T sine_of_any(T x) {
  const T value = turned_sine<kQuarters>(x);
  if (!rarely(fabs(x) > kModerate)) return value;
  return fabs(x) > kModerate ? (kQuarters ? library_cos(x) : library_sin(x)) : value;
}

template <class T>
JAXQ_INLINE T sin(T x) { return sine_of_any<0>(x); }

template <class T>
JAXQ_INLINE T cos(T x) { return sine_of_any<1>(x); }

}  // namespace jaxq::math
