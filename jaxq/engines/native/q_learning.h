// The plug for tabular Q-learning, written by hand so that it is part of the wheel and needs no compiler.
// jaxq/rules/q_learning.py is its definition, and jaxq/engines/q_learning_plug.py lays out its arrays. Beyond a compiled
// plug, it takes float32 and tracks the largest error at constant cost.
//
// Read from the end: `q_learning` calls `learn_tile`, which calls `learn_tabular` for each step.
// A Value holds one number for each of several stepsizes.
#pragma once

#include "cpu_job.h"
#include "lanes.h"

namespace jaxq {
namespace {

constexpr int kLearners = 4;  // fewer than are drawn together, as their tables need room in the cache

// The entry that is updated and the row that it bootstraps from, as distances into a table in units of 8 bytes, which
// a processor scales for free. A terminated outcome leads to an extra row of zeros, so the discount is always gamma.
struct alignas(16) Outcome {
  u32 entry, next_row;
  double reward;
};

// A log is read where it lies, since packing it would take longer than learning from it.
struct LogColumns {
  const long long *state, *action;
  const double* reward;
  const long long* next_state;
  const bool* terminated;
};

struct Options {
  u64 actions, pairs, lanes, by_visits, has_sums, averaging, tracks_error;
  u64 origin;  // the first step of the average
};

// The job's shared arrays and tables, by name. The tables are those of a carry, in its order.
struct Buffers : Options {
  double gamma;
  const double* target;
  const Outcome* outcomes = nullptr;
  LogColumns log = {};
  void *visits, *q, *moment, *errors;  // q is float32 with 8 lanes; errors holds their sum, and then the present one

  explicit Buffers(const Job& job) : Options(*static_cast<const Options*>(job.shared[0])) {
    void* const* shared = job.shared + 1;
    const auto take = [&](auto*& pointer) { pointer = static_cast<decltype(+pointer)>(*shared++); };
    gamma = *static_cast<const double*>(*shared++);
    take(target);
    if (job.walks)
      take(outcomes);
    else
      take(log.state), take(log.action), take(log.reward), take(log.next_state), take(log.terminated);
    void* const* tables = job.tables;
    visits = by_visits ? *tables++ : nullptr;
    q = *tables++;
    moment = has_sums ? *tables++ : nullptr;
    errors = tracks_error ? *tables : nullptr;
  }
};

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
  u64 words = u32(slot + slot);  // an Outcome is two words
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
  // Subtracting a vector of zeros copies a number to every lane.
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

JAXQ_INLINE Visit logged(const LogColumns& log, u64 row, u32 actions, u32 pairs, u32 words) {
  // `ended` has every bit set or none, so the row of zeros is chosen without a branch.
  const u32 next_row = log.next_state[row] * actions, ended = -u32{log.terminated[row]};
  return {u32(log.state[row] * actions + log.action[row]) * words, (next_row + ((pairs - next_row) & ended)) * words,
          log.reward[row]};
}

// kPlain fixes, at compile time, a table with nothing but averaging on it. kActions is 0 for any number.
template <class Value, int kRuns, int kActions, bool kPlain, bool kAveraging>
void learn_tile(const Job& job, const Buffers& buffers, Tile& tile, int row, u32 group) {
  using Sum = decltype(widen(Value{}));
  constexpr bool kSingle = sizeof(Sum) != sizeof(Value);
  const u32 pairs = buffers.pairs, entries = pairs + buffers.actions;
  const Problem problem = {kActions ? kActions : u32(buffers.actions), entries, kAveraging,
                           !kPlain && buffers.by_visits, !kPlain && buffers.tracks_error, buffers.gamma, buffers.target};
  Learner<Value, Sum> learners[kRuns] = {};
  for (int w = 0; w < kRuns; w++) {
    const u64 index = (tile.run + row + w) * job.groups + group;
    auto& learner = learners[w];
    learner.q = static_cast<Value*>(buffers.q) + index * entries;
    if (kAveraging) learner.moment = static_cast<Sum*>(buffers.moment) + index * entries;
    if constexpr (!kPlain) {
      if (problem.by_visits) learner.visits = static_cast<Value*>(buffers.visits) + index * pairs;
      learner.visit_offset = reinterpret_cast<const Value*>(job.settings)[group];
      learner.visit_exponent = reinterpret_cast<const Value*>(job.settings)[job.groups + group];
      if (problem.tracks_error) {
        const Value* errors = static_cast<Value*>(buffers.errors) + 2 * index;
        learner.error_sum = errors[0], learner.error = errors[1];
        if (tile.step == job.clock.first) measure_error(problem, learner);
      }
    }
  }

  const u64 elapsed = tile.step - job.clock.first, rate_stride = job.rate_stride;
  const double* rate = job.rates + (job.clock.rate_row + elapsed) * rate_stride + group * buffers.lanes;
  const Outcome* outcomes = buffers.outcomes;
  const auto* drawn = tile.drawn + row;
  const bool walking = plug_draws(job, kRuns) && group == 0;
  const Slot* slots = job.walk.slots;
  const u32* bits = tile.bits[0] + tile.step % 4;
  u32 cursor = job.cursors[tile.run];
  double age = tile.step + 1 - buffers.origin;
  const auto learn_from = [&](auto outcome_of) __attribute__((always_inline)) {
    for (long k = 0, count = tile.count; k < count; k++, rate += rate_stride, age++) {
      const Sum alpha = *reinterpret_cast<const Sum*>(rate);
#pragma GCC unroll 8
      for (int w = 0; w < kRuns; w++) {
        if constexpr (kSingle)
          learn_tabular<float>(problem, learners[w], outcome_of(w, k), __builtin_convertvector(alpha, Value), age);
        else
          learn(problem, learners[w], outcome_of(w, k), alpha, age);
      }
    }
  };
  if (kRuns == 1 && !job.walks)
    learn_from([&, log = buffers.log, first = tile.step](int, long k) {
      return logged(log, first + k, problem.actions, pairs, kWords<Value>);
    });
  else if (walking)
    learn_from([&](int, long k) { return visit_of(outcomes, tile.drawn[0][k] = draw(slots, cursor, bits[k])); });
  else
    learn_from([&](int w, long k) { return visit_of(outcomes, drawn[w][k]); });

  if (walking && job.walks) job.cursors[tile.run] = cursor;
  if constexpr (!kPlain) {
    for (int w = 0; w < kRuns && problem.tracks_error; w++) {
      Value* errors = static_cast<Value*>(buffers.errors) + 2 * ((tile.run + row + w) * job.groups + group);
      errors[0] = learners[w].error_sum, errors[1] = learners[w].error;
    }
  }
}

// Takes the tile's runs from `row` on, at one group of stepsizes.
using Consumer = void (*)(const Job&, const Buffers&, Tile&, int row, u32 group);

template <class Value, int kRuns, bool kPlain, bool kAveraging>
Consumer for_actions(const Options& options) {
  return options.actions == 2   ? learn_tile<Value, kRuns, 2, kPlain, kAveraging>
         : options.actions == 4 ? learn_tile<Value, kRuns, 4, kPlain, kAveraging>
                                : learn_tile<Value, kRuns, 0, kPlain, kAveraging>;
}

template <class Value, int kRuns, bool kPlain>
Consumer for_averaging(const Options& options) {
  return options.averaging ? for_actions<Value, kRuns, kPlain, true>(options) : for_actions<Value, kRuns, kPlain, false>(options);
}

template <class Value, int kRuns>
Consumer for_options(const Options& options) {
  const bool plain = !options.by_visits && !options.tracks_error;
  return plain ? for_averaging<Value, kRuns, true>(options) : for_averaging<Value, kRuns, false>(options);
}

template <int kRuns>
Consumer consumer(const Options& options) {
  if (options.lanes == 8) return for_averaging<f32x8, kRuns, true>(options);
  if (options.lanes == 4) return for_options<f64x4, kRuns>(options);
  return options.lanes == 2 ? for_options<f64x2, kRuns>(options) : for_options<double, kRuns>(options);
}

void q_learning(const Job& job, Tile& tile, int runs) {
  const Buffers buffers(job);
  const int together = runs > 1 && job.walks ? kLearners : 1;
  const Consumer consume = together > 1 ? consumer<kLearners>(buffers) : consumer<1>(buffers);
  for (u32 group = 0; group < job.groups; group++)
    for (int row = 0; row < runs; row += together) consume(job, buffers, tile, row, group);
}

}  // namespace
}  // namespace jaxq
