// What the FFI handler hands to the CPU kernel, which is compiled once for each instruction set.
#pragma once

#include "stream.h"

namespace jaxq {

// Writes the words of `blocks` blocks from `first`, and may write those of kSpareBlocks more.
using FillBits = void(u64 seed, u32 run, u64 first, int blocks, u32* bits, u32 stream);
FillBits fill_bits_baseline, fill_bits_avx2, fill_bits_avx512;
constexpr int kSpareBlocks = 7;

constexpr int kTile = 1024;
constexpr int kRow = kTile + 48;  // room for whole blocks of bits, and rows that do not share cache sets
static_assert(kRow >= kTile + 4 * (1 + kSpareBlocks));
constexpr int kWalkers = 8;  // each step waits for the one before, so independent runs are interleaved

// Some steps of some runs. They are drawn first, and then learned from.
struct Tile {
  u64 run, step;  // the first of each
  int count;
  u32 bits[kWalkers][kRow];  // from the start of the block that holds `step`
  u32 drawn[kWalkers][kRow];
};

// The entry that is updated and the row that it bootstraps from, as distances into a table in units of 8 bytes, which
// a processor scales for free. A terminated outcome leads to an extra row of zeros, so the discount is always gamma.
struct alignas(16) Outcome {
  u32 entry, next_row;
  double reward;
};

// A log is read where it lies, since packing it would take longer than learning from it.
struct LogColumns {
  const long long *state, *action, *next_state;
  const double* reward;
  const bool* terminated;
};

struct Job;
// A compiled rule. It learns from the tile's first `runs` runs, at every stepsize.
using Plug = void(const Job& job, const Tile& tile, int runs);

// Tables are (run, group, entry, lane): a group is as many stepsizes as fill the lanes.
struct Job {
  FillBits* fill_bits;
  Walk walk;
  Clock clock;
  const u32* runs;
  u32* cursors;

  u64 slots;
  double* counts;  // (run, slot); if set, the walk is counted and nothing is learned

  bool replay;  // step k reads outcome k
  u32 groups;
  const double* rates;  // (step, group, lane), with one row if `rate_stride` is 0
  u64 rate_stride;

  Plug* plug;              // if set, it does the learning
  const double* settings;  // (setting, group, lane)
  void* const* shared;
  void* const* tables;

  // Otherwise the built-in Q-learning does.
  const Outcome* outcomes;  // of a walk
  LogColumns log;           // of a replay, which has one run
  u32 actions, entries, pairs, lanes;
  bool averaging, by_visits, tracks_error;
  double gamma;
  const double* target;
  const double* visit_law;  // (offset or exponent, group, lane)
  void* q;                  // float32 with 8 lanes, otherwise float64
  double *moment, *visits, *error_sum;
};

// Advance the runs from `begin` up to `end`.
void advance_baseline(const Job& job, u64 begin, u64 end);
void advance_avx2(const Job& job, u64 begin, u64 end);

}  // namespace jaxq
