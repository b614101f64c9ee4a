// The time loop on the CPU. A tile of steps is drawn first, for several runs at once, and then learned from.
// Everything but JAXQ_KERNEL has internal linkage, so that no AVX code leaks into the baseline build.
#include "cpu_job.h"
#include "q_learning.h"

namespace jaxq {
namespace {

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

template <int kRuns>
void draw_tile(const Job& job, Tile& tile) {
  const int blocks = (tile.step % 4 + tile.count + 3) / 4;
  for (int w = 0; w < kRuns && job.walks; w++)
    job.fill_bits(job.walk.seed, job.runs[tile.run + w], tile.step / 4, blocks, tile.bits[w], kTransitionStream);
  if (plug_draws(job, kRuns)) return;
  if (job.walks) return job.walk.restarts ? walk_tile<kRuns, true>(job, tile) : walk_tile<kRuns, false>(job, tile);
  for (int w = 0; w < kRuns; w++)
    for (int k = 0, count = tile.count; k < count; k++) tile.drawn[w][k] = tile.step + k;
}

template <int kRuns>
void advance_together(const Job& job, u64 run) {
  const u64 end = job.clock.first + job.clock.count;
  Tile tile;
  tile.run = run;
  for (tile.step = job.clock.first; tile.step < end; tile.step += kTile) {
    tile.count = end - tile.step < kTile ? end - tile.step : kTile;
    draw_tile<kRuns>(job, tile);
    job.plug(job, tile, kRuns);
  }
}

void advance(const Job& job, u64 begin, u64 end) {
  for (; begin + kInterleaved <= end; begin += kInterleaved) advance_together<kInterleaved>(job, begin);
  for (; begin + kInterleaved / 2 <= end; begin += kInterleaved / 2) advance_together<kInterleaved / 2>(job, begin);
  for (; begin < end; begin++) advance_together<1>(job, begin);
}

// The plug that learns nothing. Its one table counts each row, and its one shared number is how many rows there are.
void count_rows(const Job& job, Tile& tile, int runs) {
  const u64 rows = *static_cast<const u64*>(job.shared[0]);
  double* counts = static_cast<double*>(job.tables[0]) + tile.run * rows;
  for (int k = 0, count = tile.count; k < count; k++)
    for (int w = 0; w < runs; w++) counts[w * rows + tile.drawn[w][k]] += 1;
}

}  // namespace

const Kernel JAXQ_KERNEL = {advance, q_learning, count_rows, kMostLanes};

}  // namespace jaxq
