// The time loop on the GPU: a thread for each (run, stepsize). NVRTC compiles it with the problem's sizes as macros:
// ACTIONS, PAIRS, FEATURES, ENTRIES, STEPSIZES, START_SHIFT, BLOCK, and the switches RESTARTS, REPLAY, AVERAGING,
// BY_VISITS, TRACKS_ERROR, SCHEDULED and IN_SHARED. The buffers are the CPU kernel's, with one lane.
#include "scalar.h"
// The update comes after the arithmetic that it calls.
#include "q_learning.h"

using namespace jaxq;

constexpr int kStride = IN_SHARED ? BLOCK : 1;  // shared tables are [entry][thread]: a thread keeps to its own banks

struct Source {
  Walk walk;
  const Outcome* outcomes;
  u32 run, cursor;
};

JAXQ_INLINE Outcome next_outcome(Source& source, u64 step, u32 bits) {
  return source.outcomes[REPLAY ? step : move(source.walk, source.run, step, source.cursor, bits)];
}

JAXQ_INLINE void draw_block(Source& source, u64 step, const u32 (&bits)[4], Outcome (&drawn)[4]) {
#pragma unroll
  for (int i = 0; i < 4; i++) drawn[i] = next_outcome(source, step + i, bits[i]);
}

// `sizes` holds the number of runs, so that a new number needs no new kernel. Threads of one run share a cursor but
// may sit in different blocks, so each has a copy of its own in `cursors`.
extern "C" __global__ void __launch_bounds__(BLOCK)
    advance_runs(const u32* __restrict__ runs, const Clock* __restrict__ clock_in, const Slot* __restrict__ slots,
                 const Slot* __restrict__ starts, const Outcome* __restrict__ outcomes, const double* __restrict__ gamma,
                 const double* __restrict__ phi, const double* __restrict__ target, const double* __restrict__ visit_law,
                 const double* __restrict__ rates, const u64* __restrict__ sizes, u32* __restrict__ cursors,
                 double* __restrict__ q, double* __restrict__ moment, double* __restrict__ visits,
                 double* __restrict__ error_sum) {
  const u64 id = u64{blockIdx.x} * BLOCK + threadIdx.x;
  if (id >= sizes[0] * STEPSIZES) return;
  const u32 stepsize = id % STEPSIZES;
  const Clock clock = *clock_in;
  const Problem problem = {ACTIONS, ENTRIES, FEATURES, AVERAGING, BY_VISITS, TRACKS_ERROR, *gamma, phi, target};
  Source source = {{slots, starts, START_SHIFT, RESTARTS, clock.seed}, outcomes, runs[id / STEPSIZES], cursors[id]};

  q += id * ENTRIES, moment += id * ENTRIES;
  Learner<double, double, kStride> learner = {
      q, moment, visits + (BY_VISITS ? id * PAIRS : 0), visit_law[stepsize], visit_law[STEPSIZES + stepsize], 0,
      error_sum[2 * id + 1]};
#if IN_SHARED
  __shared__ double shared_q[ENTRIES * BLOCK], shared_moment[AVERAGING ? ENTRIES * BLOCK : BLOCK];
  learner.q = shared_q + threadIdx.x, learner.moment = shared_moment + threadIdx.x;
  for (int i = 0; i < ENTRIES; i++) {
    learner.q[i * kStride] = q[i];
    if (AVERAGING) learner.moment[i * kStride] = moment[i];
  }
#endif
  if (TRACKS_ERROR) measure_error(problem, learner);

  const double* rate = rates + (SCHEDULED ? clock.rate_row * STEPSIZES : 0) + stepsize;
  const double constant = *rate;
  double age = clock.age;
  const auto take = [&](Outcome outcome) {
    learn(problem, learner, outcome, SCHEDULED ? *rate : constant, age);
    age += 1, rate += SCHEDULED ? STEPSIZES : 0;
  };
  const auto take_one = [&](u64 step) {
    take(next_outcome(source, step, step_bits(clock.seed, source.run, kTransitionStream, step)));
  };

  const u64 end = clock.first + clock.count;
  u64 step = clock.first;
  for (; step < end && step % 4; step++) take_one(step);
  if (step + 4 <= end) {
    // Bits run two blocks ahead of the update and outcomes one, so that the three chains of latency overlap.
    u32 bits[4];
    Outcome current[4], ahead[4];
    block_bits(clock.seed, source.run, kTransitionStream, step / 4, bits);
    draw_block(source, step, bits, current);
    block_bits(clock.seed, source.run, kTransitionStream, step / 4 + 1, bits);
    for (step += 4; step + 4 <= end; step += 4) {
      draw_block(source, step, bits, ahead);
      block_bits(clock.seed, source.run, kTransitionStream, step / 4 + 1, bits);
#pragma unroll
      for (int i = 0; i < 4; i++) take(current[i]), current[i] = ahead[i];
    }
#pragma unroll
    for (int i = 0; i < 4; i++) take(current[i]);
  }
  for (; step < end; step++) take_one(step);

  cursors[id] = source.cursor, error_sum[2 * id + 1] = learner.error_sum;
#if IN_SHARED
  for (int i = 0; i < ENTRIES; i++) {
    q[i] = learner.q[i * kStride];
    if (AVERAGING) moment[i] = learner.moment[i * kStride];
  }
#endif
}
