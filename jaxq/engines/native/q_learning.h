// Tabular Q-learning, written by hand so that it is part of the wheel and needs no compiler. jaxq/rules/watkins.py is
// its definition. Beyond a compiled rule, it takes float32 and tracks the largest error at constant cost.
//
// A Value holds one number for each of several stepsizes. The caller includes its arithmetic first, from lanes.h.
#pragma once

#include "cpu_job.h"

namespace jaxq {

// Callers fill in constants where they can, and inlining removes the code that is not needed.
struct Problem {
  u32 actions, entries;
  bool averaging, by_visits, tracks_error;
  double gamma;
  const double* target;  // NaN where an entry does not count
};

template <class Value, class Sum>
struct Learner {
  Value* q;
  Sum* moment;  // the sum of each change times its age: the mean of n iterates is q - moment / n
  Value* visits;
  Value visit_offset, visit_exponent;
  Value error, error_sum;
};

// An Outcome, in registers.
struct Visit {
  u64 entry, next_row;
  double reward;
};

template <class Value>
constexpr u32 kWords = sizeof(Value) / 8;

// The entry that lies `words` times 8 bytes into a table of Values. A table of float32 has sums that are twice as wide.
// The compiler is told that `words` may have changed. It would otherwise spend instructions on an address that it can
// share between accesses, when the processor works each out for free.
template <class Value, class Entry>
JAXQ_INLINE Entry* at(Entry* table, u64& words) {
  asm("" : "+r"(words));
  return (Entry*)((char*)table + words * (8 * sizeof(Entry) / sizeof(Value)));
}

JAXQ_INLINE Visit visit_of(const Outcome* outcomes, u32 slot) {
  u64 words = u32(slot + slot);
  const u64 entry = at<Outcome>(outcomes, words)->entry, next_row = at<Outcome>(outcomes, words)->next_row;
  return {entry, next_row, at<Outcome>(outcomes, words)->reward};
}

template <class Value>
JAXQ_INLINE Value distance(Value value, double target) {
  const Value difference = value - (target - Value{});
  return larger(difference, -difference);
}

template <class Value, class Sum>
JAXQ_INLINE void measure_error(const Problem& problem, Learner<Value, Sum>& learner) {
  Value error{};
  for (u32 i = 0; i < problem.entries; i++)
    error = larger(distance(learner.q[i], problem.target[i]), error);  // `larger` passes over NaN
  learner.error = error;
}

template <class Value, class Sum>
JAXQ_INLINE void add_aged(Sum& moment, Value change, double age) {
  moment = multiply_add(widen(change), age - Sum{}, moment);
}

// Adds the change that rounding let through, so that the average stays exact when the iterate stalls.
template <class Value, class Sum>
JAXQ_INLINE void write(const Problem& problem, Learner<Value, Sum>& learner, u64& entry, Value old,
                       Value updated, double age) {
  *at<Value>(learner.q, entry) = updated;
  if (problem.averaging) add_aged(*at<Value>(learner.moment, entry), updated - old, age);
}

template <class Value>
JAXQ_INLINE Value best_in_row(const Value* q, u64 row, u32 actions) {
  const Value* values = at<Value>(q, row);
  if (actions == 4) return larger(larger(values[0], values[1]), larger(values[2], values[3]));
  Value best = values[0];
  for (u32 a = 1; a < actions; a++) best = larger(values[a], best);
  return best;
}

// The new value of the visited entry.
template <class Value>
JAXQ_INLINE Value moved_towards_target(Value old, Value reward, Value gamma, Value best, Value alpha) {
  return multiply_add(alpha, multiply_add(gamma, best, reward - old), old);
}

// `Real` is the type of one lane. Returns the entry's old value.
template <class Real, class Value, class Sum>
JAXQ_INLINE Value learn_tabular(const Problem& problem, Learner<Value, Sum>& learner, Visit outcome,
                                Value alpha, double age) {
  const Value best = best_in_row(learner.q, outcome.next_row, problem.actions);
  const Value old = *at<Value>(learner.q, outcome.entry);
  const Value reward = Real(outcome.reward) - Value{}, gamma = Real(problem.gamma) - Value{};
  write(problem, learner, outcome.entry, old, moved_towards_target(old, reward, gamma, best, alpha), age);
  return old;
}

template <class Value>
JAXQ_INLINE void learn(const Problem& problem, Learner<Value, Value>& learner, Visit outcome, Value alpha,
                       double age) {
  if (problem.by_visits) {
    const Value visits = *at<Value>(learner.visits, outcome.entry) += 1.0;
    alpha *= inverse_power(visits + learner.visit_offset, learner.visit_exponent);
  }
  if (problem.tracks_error) learner.error_sum += learner.error;
  const Value old = learn_tabular<double>(problem, learner, outcome, alpha, age);
  if (problem.tracks_error) {
    // Only one entry moved, so the table is searched only when the largest error has shrunk.
    const double target = problem.target[outcome.entry / kWords<Value>];
    const Value before = distance(old, target), after = distance(*at<Value>(learner.q, outcome.entry), target);
    if (any_fell(learner.error, before, after))
      measure_error(problem, learner);
    else
      learner.error = larger(after, learner.error);
  }
}

}  // namespace jaxq
