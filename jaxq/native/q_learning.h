// The Q-learning update, for the CPU and CUDA kernels. jaxq/rules is its definition.
//
// A Value holds one number for each of several stepsizes on the CPU, and a single one on the GPU. The caller includes
// the arithmetic for its Value first: larger, multiply_add, widen, inverse_power and any_fell.
#pragma once

#include "stream.h"

namespace jaxq {

// Callers fill in constants where they can, and inlining removes the code that is not needed.
struct Problem {
  u32 actions, entries, features;  // `features` is 0 for a table
  bool averaging, by_visits, tracks_error;
  double gamma;
  const double* phi;     // for each pair: its features, then 0 if it is available and -inf if not
  const double* target;  // NaN where an entry does not count
};

// Successive entries of `q` and `moment` lie kStride apart.
template <class Value, class Sum, int kStride>
struct Learner {
  Value* q;
  Sum* moment;  // the sum of each change times its age: the mean of n iterates is q - moment / n
  Value* visits;
  Value visit_offset, visit_exponent;
  Value error, error_sum;
};

template <class Value>
JAXQ_INLINE Value distance(Value value, double target) {
  const Value difference = value - (target - Value{});
  return larger(difference, -difference);
}

template <class Value, class Sum, int kStride>
JAXQ_INLINE void measure_error(const Problem& problem, Learner<Value, Sum, kStride>& learner) {
  Value error{};
  for (u32 i = 0; i < problem.entries; i++)
    error = larger(distance(learner.q[u64{i} * kStride], problem.target[i]), error);  // `larger` passes over NaN
  learner.error = error;
}

template <class Value, class Sum>
JAXQ_INLINE void add_aged(Sum& moment, Value change, double age) {
  moment = multiply_add(widen(change), age - Sum{}, moment);
}

// Adds the change that rounding let through, so that the average stays exact when the iterate stalls.
template <class Value, class Sum, int kStride>
JAXQ_INLINE void write(const Problem& problem, Learner<Value, Sum, kStride>& learner, u64 entry, Value old,
                       Value updated, double age) {
  learner.q[entry * kStride] = updated;
  if (problem.averaging) add_aged(learner.moment[entry * kStride], updated - old, age);
}

template <int kStride, class Value>
JAXQ_INLINE Value best_in_row(const Value* row, u32 actions) {
  if (actions == 4) return larger(larger(row[0], row[kStride]), larger(row[2 * kStride], row[3 * kStride]));
  Value best = row[0];
  for (u32 a = 1; a < actions; a++) best = larger(row[u64{a} * kStride], best);
  return best;
}

template <int kStride, class Value>
JAXQ_INLINE Value linear_value(const Problem& problem, const Value* theta, u32 pair) {
  const double* phi = problem.phi + u64{pair} * (problem.features + 1);
  Value value = phi[problem.features] - Value{};
  for (u32 i = 0; i < problem.features; i++) value = multiply_add(phi[i] - Value{}, theta[u64{i} * kStride], value);
  return value;
}

// The new value of the visited entry.
template <class Value>
JAXQ_INLINE Value moved_towards_target(Value old, Value reward, Value gamma, Value best, Value alpha) {
  return multiply_add(alpha, multiply_add(gamma, best, reward - old), old);
}

template <class Value, class Sum, int kStride>
JAXQ_INLINE void learn_linear(const Problem& problem, Learner<Value, Sum, kStride>& learner, Outcome outcome,
                              Value alpha, double age) {
  Value best = linear_value<kStride>(problem, learner.q, outcome.next_row);
  for (u32 a = 1; a < problem.actions; a++)
    best = larger(linear_value<kStride>(problem, learner.q, outcome.next_row + a), best);
  const Value value = linear_value<kStride>(problem, learner.q, outcome.pair);
  const Value scale = alpha * multiply_add(problem.gamma - Value{}, best, outcome.reward - value);
  const double* phi = problem.phi + u64{outcome.pair} * (problem.features + 1);
  for (u32 i = 0; i < problem.features; i++) {
    const Value old = learner.q[u64{i} * kStride];
    write(problem, learner, i, old, multiply_add(scale, phi[i] - Value{}, old), age);
  }
  if (problem.tracks_error) measure_error(problem, learner);
}

// `Real` is the type of one lane. Returns the entry's old value.
template <class Real, class Value, class Sum, int kStride>
JAXQ_INLINE Value learn_tabular(const Problem& problem, Learner<Value, Sum, kStride>& learner, Outcome outcome,
                                Value alpha, double age) {
  const Value best = best_in_row<kStride>(learner.q + u64{outcome.next_row} * kStride, problem.actions);
  const Value old = learner.q[u64{outcome.pair} * kStride];
  const Value reward = Real(outcome.reward) - Value{}, gamma = Real(problem.gamma) - Value{};
  write(problem, learner, outcome.pair, old, moved_towards_target(old, reward, gamma, best, alpha), age);
  return old;
}

template <class Value, int kStride>
JAXQ_INLINE void learn(const Problem& problem, Learner<Value, Value, kStride>& learner, Outcome outcome, Value alpha,
                       double age) {
  if (problem.by_visits) {
    const Value visits = learner.visits[outcome.pair] += 1.0;
    alpha *= inverse_power(visits + learner.visit_offset, learner.visit_exponent);
  }
  if (problem.tracks_error) learner.error_sum += learner.error;
  if (problem.features) return learn_linear(problem, learner, outcome, alpha, age);
  const Value old = learn_tabular<double>(problem, learner, outcome, alpha, age);
  if (problem.tracks_error) {
    // Only one entry moved, so the table is searched only when the largest error has shrunk.
    const double target = problem.target[outcome.pair];
    const Value before = distance(old, target), after = distance(learner.q[u64{outcome.pair} * kStride], target);
    if (any_fell(learner.error, before, after))
      measure_error(problem, learner);
    else
      learner.error = larger(after, learner.error);
  }
}

}  // namespace jaxq
