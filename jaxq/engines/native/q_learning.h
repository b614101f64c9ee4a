// The plug for tabular Q-learning, written by hand so that it is part of the wheel and needs no compiler.
// jaxq/rules/q_learning.py is its definition, and jaxq/engines/q_learning_plug.py lays out its arrays. Beyond a compiled
// plug, it fills the lanes with float32.
//
// Read from the end: `q_learning` calls `learn_tile`, which calls `learn_tabular` for each step.
// A Value holds one number for each of several stepsizes.
#pragma once

#include "cpu_job.h"
#include "lanes.h"

namespace jaxq {
namespace {

constexpr int kLearners = 4;  // fewer than are drawn together, as their tables need room in the cache
constexpr u32 kErrorBlock = 8;  // errors that are compared at once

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
  u64 actions, pairs, lanes, single, by_visits, has_sums, averaging, tracks_error;
  u64 origin;  // the first step of the average
};

// The job's shared arrays and tables, by name. The tables are those of a carry, in its order.
struct Buffers : Options {
  double gamma;
  const double* target;
  const Outcome* outcomes = nullptr;
  LogColumns log = {};
  void *visits, *q, *moment, *error_sum;
  void* errors;  // the largest, which is negative if they are unknown, and then each pair's, in whole blocks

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
    error_sum = tracks_error ? *tables++ : nullptr;
    errors = tracks_error ? *tables : nullptr;
  }
};

// Callers fill in constants where they can, and inlining removes the code that is not needed.
struct Problem {
  u32 actions, pairs, error_blocks;
  bool averaging, by_visits, tracks_error;
  bool few;  // errors, so that a search at every step costs less than a branch that is often mispredicted
  double gamma;
  const double* target;  // NaN where an entry does not count
};

template <class Value, class Sum>
struct Learner {
  Value* q;
  Sum* moment;  // the sum of each change times its age: the mean of n iterates is q - moment / n
  Value *visits, *errors;
  Value visit_offset, visit_exponent;
  Value largest_error, error_sum;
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
JAXQ_INLINE Value distance(Value value, double target) { return magnitude(value - (target - Value{})); }

// It passes over NaN, as `larger` does.
template <class Value>
JAXQ_INLINE Value largest_among(const Value* errors, u32 blocks) {
  Value a{}, b{}, c{}, d{};
  do {
    a = larger(errors[4], larger(errors[0], a)), b = larger(errors[5], larger(errors[1], b));
    c = larger(errors[6], larger(errors[2], c)), d = larger(errors[7], larger(errors[3], d));
    errors += kErrorBlock;
  } while (--blocks);
  return larger(larger(a, b), larger(c, d));
}

template <class Value>
JAXQ_INLINE void measure_errors(const Problem& problem, Learner<Value, Value>& learner) {
  for (u32 i = 0; i < problem.pairs; i++) learner.errors[i] = distance(learner.q[i], problem.target[i]);
  learner.largest_error = largest_among(learner.errors, problem.error_blocks);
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

// `Real` is the type of one lane. Returns the entry's new value.
template <class Real, class Value, class Sum>
JAXQ_INLINE Value learn_tabular(const Problem& problem, Learner<Value, Sum>& learner, Visit outcome,
                                Value alpha, double age) {
  const Value best = best_in_row(learner.q, outcome.next_row, problem.actions);
  const Value old = *at<Value>(learner.q, outcome.entry);
  // Subtracting a vector of zeros copies a number to every lane.
  const Value reward = Real(outcome.reward) - Value{}, gamma = Real(problem.gamma) - Value{};
  const Value updated = moved_towards_target(old, reward, gamma, best, alpha);
  write(problem, learner, outcome.entry, old, updated, age);
  return updated;
}

template <class Value>
JAXQ_INLINE void learn(const Problem& problem, Learner<Value, Value>& learner, Visit outcome, Value alpha,
                       double age) {
  if (problem.by_visits) {
    const Value visits = *at<Value>(learner.visits, outcome.entry) += 1.0;
    alpha *= inverse_power(visits + learner.visit_offset, learner.visit_exponent);
  }
  if (problem.tracks_error) learner.error_sum += problem.few ? largest_among(learner.errors, 1) : learner.largest_error;
  const Value updated = learn_tabular<double>(problem, learner, outcome, alpha, age);
  if (!problem.tracks_error) return;
  const Value before = *at<Value>(learner.errors, outcome.entry);
  const Value after = distance(updated, problem.target[outcome.entry / kWords<Value>]);
  *at<Value>(learner.errors, outcome.entry) = after;
  if (problem.few) return;
  // Only one entry moved, so the errors are searched only when the largest has shrunk.
  if (__builtin_expect(any_fell(learner.largest_error, before, after), 0))
    learner.largest_error = largest_among(learner.errors, problem.error_blocks);
  else
    learner.largest_error = larger(after, learner.largest_error);
}

JAXQ_INLINE Visit logged(const LogColumns& log, u64 row, u32 actions, u32 pairs, u32 words) {
  // `ended` has every bit set or none, so the row of zeros is chosen without a branch.
  const u32 next_row = log.next_state[row] * actions, ended = -u32{log.terminated[row]};
  return {u32(log.state[row] * actions + log.action[row]) * words, (next_row + ((pairs - next_row) & ended)) * words,
          log.reward[row]};
}

// What a step does beside learning and averaging, fixed at compile time. kVisits leaves all else to run time.
enum class Extras { kNone, kErrors, kFewErrors, kVisits };

// kActions is 0 for any number.
template <class Value, int kRuns, int kActions, Extras kExtras, bool kAveraging>
void learn_tile(const Job& job, const Buffers& buffers, Tile& tile, int row, u32 group) {
  using Sum = decltype(widen(Value{}));
  constexpr bool kSingle = sizeof(Sum) != sizeof(Value), kPlain = kExtras == Extras::kNone;
  const u32 pairs = buffers.pairs, entries = pairs + buffers.actions;
  const u32 blocks = (pairs + kErrorBlock - 1) / kErrorBlock;
  const bool by_visits = kExtras == Extras::kVisits, averaging = by_visits ? buffers.averaging : kAveraging;
  const bool tracks_error = by_visits ? buffers.tracks_error : !kPlain;
  const Problem problem = {kActions ? kActions : u32(buffers.actions), pairs, blocks, averaging, by_visits, tracks_error,
                           kExtras == Extras::kFewErrors, buffers.gamma, buffers.target};
  Learner<Value, Sum> learners[kRuns] = {};
  for (int w = 0; w < kRuns; w++) {
    const u64 index = (tile.run + row + w) * job.groups + group;
    auto& learner = learners[w];
    learner.q = static_cast<Value*>(buffers.q) + index * entries;
    if (averaging) learner.moment = static_cast<Sum*>(buffers.moment) + index * entries;
    if constexpr (!kPlain) {
      if (problem.by_visits) learner.visits = static_cast<Value*>(buffers.visits) + index * pairs;
      learner.visit_offset = reinterpret_cast<const Value*>(job.settings)[group];
      learner.visit_exponent = reinterpret_cast<const Value*>(job.settings)[job.groups + group];
      if (problem.tracks_error) {
        learner.errors = static_cast<Value*>(buffers.errors) + index * (1 + blocks * kErrorBlock) + 1;
        learner.error_sum = static_cast<Value*>(buffers.error_sum)[index], learner.largest_error = learner.errors[-1];
        if (reinterpret_cast<const double*>(learner.errors - 1)[0] < 0) measure_errors(problem, learner);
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
      static_cast<Value*>(buffers.error_sum)[(tile.run + row + w) * job.groups + group] = learners[w].error_sum;
      learners[w].errors[-1] = learners[w].largest_error;
    }
  }
}

// Takes the tile's runs from `row` on, at one group of stepsizes.
using Consumer = void (*)(const Job&, const Buffers&, Tile&, int row, u32 group);

template <class Value, int kRuns, Extras kExtras, bool kAveraging>
Consumer for_actions(const Options& options) {
  return options.actions == 2   ? learn_tile<Value, kRuns, 2, kExtras, kAveraging>
         : options.actions == 4 ? learn_tile<Value, kRuns, 4, kExtras, kAveraging>
                                : learn_tile<Value, kRuns, 0, kExtras, kAveraging>;
}

template <class Value, int kRuns, Extras kExtras>
Consumer for_averaging(const Options& options) {
  return options.averaging ? for_actions<Value, kRuns, kExtras, true>(options) : for_actions<Value, kRuns, kExtras, false>(options);
}

template <class Value, int kRuns>
Consumer for_options(const Options& options) {
  if (options.by_visits) return learn_tile<Value, kRuns, 0, Extras::kVisits, false>;
  if (!options.tracks_error) return for_averaging<Value, kRuns, Extras::kNone>(options);
  return options.pairs <= kErrorBlock ? for_averaging<Value, kRuns, Extras::kFewErrors>(options)
                                      : for_averaging<Value, kRuns, Extras::kErrors>(options);
}

template <int kRuns>
Consumer consumer(const Options& options) {
  if (options.single) return for_averaging<f32x8, kRuns, Extras::kNone>(options);
  if constexpr (kMostLanes == 8)
    if (options.lanes == 8) return for_options<f64x8, kRuns>(options);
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
