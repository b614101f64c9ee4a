// Follows a plug's text, and makes it a part of the CPU's time loop. It is compiled when a rule is first used, with
// JAXQ_GROUPS groups of JAXQ_LANES stepsizes, and JAXQ_TOGETHER runs interleaved.
#pragma once

#include "cpu_job.h"

#ifndef JAXQ_GROUPS
#define JAXQ_GROUPS job.groups
#endif

namespace jaxq {

// One table of some runs. A small one is worked on in a copy, since it shares its cache line with another thread's runs.
template <class T, i64 kSize, int kRuns>
struct Borrowed {
  static constexpr bool kIsSmall = kSize * sizeof(T) < 64;
  JAXQ_ARRAY T copy[kRuns][kIsSmall && kSize ? kSize : 1];
  T* first;
  i64 stride;

  [[gnu::always_inline]] Borrowed(T* table, i64 groups) : first(table), stride(groups * kSize) {
    asm("" : "+r"(first));  // keeps it in one piece, so that one register serves all the runs
    for (int w = 0; w < kRuns && kIsSmall; w++) JAXQ_COPY(copy[w], first + w * stride, kSize * sizeof(T));
  }

  [[gnu::always_inline]] T* of_run(int w) { return kIsSmall ? copy[w] : first + w * stride; }

  [[gnu::always_inline]] ~Borrowed() {
    for (int w = 0; w < kRuns && kIsSmall; w++) JAXQ_COPY(first + w * stride, copy[w], kSize * sizeof(T));
  }
};

// Takes `count` steps from step `first` of the tile, at one group of stepsizes.
template <int kRuns>
JAXQ_INLINE void learn_steps(const Job& job, const Tile& tile, int row, u32 group, int first, int count, const Ahead* ahead) {
  Inputs common{}, inputs[kRuns];
#define JAXQ_SET(k, type, single) common.shared##k = shared_at<single>(static_cast<const type*>(job.shared[k]));
  JAXQ_SHARED(JAXQ_SET)
#undef JAXQ_SET
#pragma GCC unroll 16
  for (int i = 0; i < JAXQ_SETTINGS; i++)
    common.settings[i] = load(reinterpret_cast<const f64s*>(job.settings), i64{i} * JAXQ_GROUPS + group);

  const u64 learner = (tile.run + row) * JAXQ_GROUPS + group;
#define JAXQ_SET(k, type, size) \
  Borrowed<type, size, kRuns> table##k(static_cast<type*>(job.tables[k]) + learner * size, JAXQ_GROUPS);
  JAXQ_TABLES(JAXQ_SET)
#undef JAXQ_SET
  u32 runs[kRuns];
#pragma GCC unroll 8
  for (int w = 0; w < kRuns; w++) {
    inputs[w] = common, runs[w] = job.runs[tile.run + row + w];
#define JAXQ_SET(k, type, size) inputs[w].table##k = table##k.of_run(w);
    JAXQ_TABLES(JAXQ_SET)
#undef JAXQ_SET
  }

  const u32 seed_low = job.clock.seed, seed_high = job.clock.seed >> 32;
  const i64 step = tile.step + first;
  const u64 rate_stride = job.rate_stride;
  const double* rate = job.rates + (job.clock.rate_row + step - job.clock.first) * rate_stride + group * JAXQ_LANES;
  for (int k = 0; k < count; k++, rate += rate_stride) {
    const f64s alpha = load(reinterpret_cast<const f64s*>(rate), 0);
    Now now[kRuns];
    i64 rows[kRuns];
#pragma GCC unroll 8
    for (int w = 0; w < kRuns; w++)
      now[w] = {seed_low, seed_high, runs[w], step + k}, rows[w] = tile.drawn[row + w][first + k];
    learn(inputs, now, rows, alpha, ahead, k);
  }
}

// What depends on the clock alone is drawn once, for all groups.
template <int kRuns>
static void learn_tile(const Job& job, const Tile& tile, int row) {
  static_assert(kAhead % (kSpareBlocks + 1) == 0, "fill_bits would write past the end");
  const u32 seed_low = job.clock.seed, seed_high = job.clock.seed >> 32;
  JAXQ_ARRAY Ahead ahead[kRuns];
  for (int first = 0; first < tile.count; first += kAhead) {
    const i64 step = tile.step + first;
    for (int w = 0; w < kRuns; w++) {
      const u32 run = job.runs[tile.run + row + w];
#define JAXQ_DRAW(stream) job.fill_bits(job.clock.seed, run, step, kAhead, ahead[w].bits##stream, stream);
      JAXQ_STREAMS(JAXQ_DRAW)
#undef JAXQ_DRAW
      for (int k = 0; k < kAhead; k++) {
        const Now now = {seed_low, seed_high, run, step + k};
        draw_ahead(&now, ahead + w, k);
      }
    }
    const int count = tile.count - first < kAhead ? tile.count - first : kAhead;
    for (u32 group = 0; group < JAXQ_GROUPS; group++) learn_steps<kRuns>(job, tile, row, group, first, count, ahead);
  }
}

}  // namespace jaxq

extern "C" __attribute__((visibility("default"))) void jaxq_plug(const jaxq::Job& job, jaxq::Tile& tile, int runs) {
  int row = 0;
  for (; row + JAXQ_TOGETHER <= runs; row += JAXQ_TOGETHER) jaxq::learn_tile<JAXQ_TOGETHER>(job, tile, row);
  for (; row < runs; row++) jaxq::learn_tile<1>(job, tile, row);
}
