// The time loop on the CPU. A tile of steps is drawn first, for several runs at once, and then learned from.
// Everything but JAXQ_ADVANCE has internal linkage, so that no AVX2 code leaks into the baseline build.
#include "cpu_job.h"
#include "lanes.h"
// The update comes after the arithmetic that it calls.
#include "q_learning.h"

namespace jaxq {
namespace {

constexpr int kLearners = 4;  // fewer than walkers, as their tables need room in the cache

// Kept out of line, with every loop over runs unrolled, so that the cursors stay in registers.
template <int kRuns, bool kRestarts>
__attribute__((noinline)) void walk_tile(const Job& job, Tile& tile) {
  Walk walk = job.walk;
  walk.restarts = kRestarts;
  const int skip = tile.step % 4;
  u32 cursor[kRuns];
#pragma GCC unroll 8
  for (int w = 0; w < kRuns; w++) cursor[w] = job.cursors[tile.run + w];
  for (long k = 0, count = tile.count; k < count; k++) {
#pragma GCC unroll 8
    for (int w = 0; w < kRuns; w++)
      tile.drawn[w][k] = move(walk, job.runs[tile.run + w], tile.step + k, cursor[w], tile.bits[w][skip + k]);
  }
#pragma GCC unroll 8
  for (int w = 0; w < kRuns; w++) job.cursors[tile.run + w] = cursor[w];
}

// A lone run has no others to interleave with, so its walk overlaps its own first group of updates.
template <int kRuns>
bool walks_while_learning(const Job& job) {
  return kRuns == 1 && !job.replay && !job.counts && !job.plug && !job.walk.restarts;
}

template <int kRuns>
void draw_tile(const Job& job, Tile& tile) {
  const int blocks = (tile.step % 4 + tile.count + 3) / 4;
  for (int w = 0; w < kRuns; w++) {
    if (!job.replay)
      job.fill_bits(job.walk.seed, job.runs[tile.run + w], tile.step / 4, blocks, tile.bits[w], kTransitionStream);
    else if (job.plug)
      for (int k = 0, count = tile.count; k < count; k++) tile.drawn[w][k] = tile.step + k;
  }
  if (job.replay || walks_while_learning<kRuns>(job)) return;
  job.walk.restarts ? walk_tile<kRuns, true>(job, tile) : walk_tile<kRuns, false>(job, tile);
}

template <int kRuns>
void count_tile(const Job& job, Tile& tile, int row, u32) {
  double* counts = job.counts + (tile.run + row) * job.slots;
  for (int k = 0; k < tile.count; k++)
    for (int w = 0; w < kRuns; w++) counts[w * job.slots + tile.drawn[row + w][k]] += 1;
}

JAXQ_INLINE Visit logged(const LogColumns& log, u64 row, u32 actions, u32 pairs, u32 words) {
  const u32 next_row = log.next_state[row] * actions, ended = -u32{log.terminated[row]};
  return {u32(log.state[row] * actions + log.action[row]) * words, (next_row + ((pairs - next_row) & ended)) * words,
          log.reward[row]};
}

// kPlain fixes, at compile time, a table with nothing but averaging on it. kActions is 0 for any number.
template <class Value, int kRuns, int kActions, bool kPlain, bool kAveraging>
void learn_tile(const Job& job, Tile& tile, int row, u32 group) {
  using Sum = decltype(widen(Value{}));
  constexpr bool kSingle = sizeof(Sum) != sizeof(Value);
  const Problem problem = {kActions ? kActions : job.actions, job.entries, kAveraging,
                           !kPlain && job.by_visits, !kPlain && job.tracks_error, job.gamma, job.target};
  Learner<Value, Sum> learners[kRuns] = {};
  for (int w = 0; w < kRuns; w++) {
    const u64 index = (tile.run + row + w) * job.groups + group;
    auto& learner = learners[w];
    learner.q = static_cast<Value*>(job.q) + index * job.entries;
    learner.moment = reinterpret_cast<Sum*>(job.moment) + index * job.entries;
    if constexpr (!kPlain) {
      if (problem.by_visits) learner.visits = reinterpret_cast<Value*>(job.visits) + index * job.pairs;
      learner.visit_offset = reinterpret_cast<const Value*>(job.visit_law)[group];
      learner.visit_exponent = reinterpret_cast<const Value*>(job.visit_law)[job.groups + group];
      learner.error = reinterpret_cast<Value*>(job.error_sum)[2 * index];
      learner.error_sum = reinterpret_cast<Value*>(job.error_sum)[2 * index + 1];
      if (problem.tracks_error && tile.step == job.clock.first) measure_error(problem, learner);
    }
  }

  const u64 elapsed = tile.step - job.clock.first, rate_stride = job.rate_stride;
  const double* rate = job.rates + (job.clock.rate_row + elapsed) * rate_stride + group * job.lanes;
  const Outcome* outcomes = job.outcomes;
  const auto* drawn = tile.drawn + row;
  const bool walking = walks_while_learning<kRuns>(job) && group == 0;
  const Slot* slots = job.walk.slots;
  const u32* bits = tile.bits[0] + tile.step % 4;
  u32 cursor = job.cursors[tile.run];
  double age = job.clock.age + elapsed;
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
  if (kRuns == 1 && job.replay)
    learn_from([&, log = job.log, pairs = job.pairs, first = tile.step](int, long k) {
      return logged(log, first + k, problem.actions, pairs, kWords<Value>);
    });
  else if (walking)
    learn_from([&](int, long k) { return visit_of(outcomes, tile.drawn[0][k] = draw(slots, cursor, bits[k])); });
  else
    learn_from([&](int w, long k) { return visit_of(outcomes, drawn[w][k]); });

  if (walking) job.cursors[tile.run] = cursor;
  if constexpr (!kPlain) {
    for (int w = 0; w < kRuns; w++) {
      Value* sums = reinterpret_cast<Value*>(job.error_sum) + 2 * ((tile.run + row + w) * job.groups + group);
      sums[0] = learners[w].error, sums[1] = learners[w].error_sum;
    }
  }
}

// Takes the tile's runs from `row` on, at one group of stepsizes.
using Consumer = void (*)(const Job&, Tile&, int row, u32 group);

template <class Value, int kRuns, bool kPlain, bool kAveraging>
Consumer for_actions(const Job& job) {
  return job.actions == 2   ? learn_tile<Value, kRuns, 2, kPlain, kAveraging>
         : job.actions == 4 ? learn_tile<Value, kRuns, 4, kPlain, kAveraging>
                            : learn_tile<Value, kRuns, 0, kPlain, kAveraging>;
}

template <class Value, int kRuns, bool kPlain>
Consumer for_averaging(const Job& job) {
  return job.averaging ? for_actions<Value, kRuns, kPlain, true>(job) : for_actions<Value, kRuns, kPlain, false>(job);
}

template <class Value, int kRuns>
Consumer for_options(const Job& job) {
  const bool plain = !job.by_visits && !job.tracks_error;
  return plain ? for_averaging<Value, kRuns, true>(job) : for_averaging<Value, kRuns, false>(job);
}

template <int kRuns>
Consumer consumer(const Job& job) {
  if (job.counts) return count_tile<kRuns>;
  if (job.lanes == 8) return for_averaging<f32x8, kRuns, true>(job);
  if (job.lanes == 4) return for_options<f64x4, kRuns>(job);
  return job.lanes == 2 ? for_options<f64x2, kRuns>(job) : for_options<double, kRuns>(job);
}

template <int kRuns>
void advance(const Job& job, u64 run) {
  constexpr int kTogether = kRuns < kLearners ? kRuns : kLearners;
  const Consumer consume = consumer<kTogether>(job);
  const u64 end = job.clock.first + job.clock.count;
  Tile tile;
  tile.run = run;
  for (tile.step = job.clock.first; tile.step < end; tile.step += kTile) {
    tile.count = end - tile.step < kTile ? end - tile.step : kTile;
    draw_tile<kRuns>(job, tile);
    if (job.plug) {
      job.plug(job, tile, kRuns);
      continue;
    }
    for (u32 group = 0; group < job.groups; group++)
      for (int row = 0; row < kRuns; row += kTogether) consume(job, tile, row, group);
  }
}

}  // namespace

void JAXQ_ADVANCE(const Job& job, u64 begin, u64 end) {
  for (; begin + kWalkers <= end; begin += kWalkers) advance<kWalkers>(job, begin);
  for (; begin + kLearners <= end; begin += kLearners) advance<kLearners>(job, begin);
  for (; begin < end; begin++) advance<1>(job, begin);
}

}  // namespace jaxq
