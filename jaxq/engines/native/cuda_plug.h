// Follows a plug's text, and is the time loop on the GPU. NVRTC compiles the two together, with these macros:
//   JAXQ_COLUMNS    how many stepsizes, times values of the rule's parameters
//   JAXQ_WALKS, JAXQ_RESTARTS, JAXQ_START_CURSOR    of the source; one that does not walk gives row k at step k
//   JAXQ_ONE_START  whether every episode starts in the same state
//   JAXQ_OVERLAPS   whether to walk ahead of the updates, which takes five copies of the plug
//   JAXQ_SCHEDULED  whether `rates` has a row for each step
//   JAXQ_IN_SHARED  a bit for each of the first 64 tables that is kept in shared memory
//   JAXQ_ADDED_TO   a bit for each of them that stays in global memory, and is only added to
// A block is one warp: 32 runs at one stepsize. Its tables lie together, as [entry][thread].
#pragma once

extern __shared__ f64 shared_memory[];

JAXQ_INLINE constexpr bool is_among(u64 tables, int table) { return table < 64 && (tables >> (table % 64) & 1); }

template <class T>
JAXQ_INLINE void copy(Table<T> to, Table<T> from, i64 size) {
  JAXQ_LOOP for (i64 i = 0; i < size; i++) store(to, i, load(from, i));
}

// Four steps of a walk, which share a block of random bits, and the cursor after them.
struct Stretch {
  u32 rows[4], cursor;
};

// As four calls of `move`, with no branch. The starts are drawn whether or not an episode ends.
JAXQ_INLINE Stretch walk_four(const Walk& walk, u32 run, u64 step, u32 cursor) {
  u32 bits[4], start_bits[4] = {};
  block_bits(walk.seed, run, kTransitionStream, step / 4, bits);
  if (!JAXQ_ONE_START) block_bits(walk.seed, run, kRestartStream, step / 4, start_bits);
  Stretch stretch;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    u32 start = walk.start_cursor;
    draw(walk.starts, start, start_bits[i]);
    stretch.rows[i] = draw(walk.slots, cursor, bits[i]);
    if (walk.restarts) cursor = cursor == kRestart ? start : cursor;
  }
  stretch.cursor = cursor;
  return stretch;
}

#define JAXQ_SHARED_PARAMETER(k, type, single) , const type* __restrict__ shared##k
#define JAXQ_TABLE_PARAMETER(k, type, size) , type* __restrict__ table##k

// One block at least: a long step then takes more registers, where it would spill to make room for more blocks.
extern "C" __global__ void __launch_bounds__(kWarp, 1)
    advance_runs(const u32* __restrict__ runs, const Clock* __restrict__ clock_in, const Slot* __restrict__ slots,
                 const Slot* __restrict__ starts, const f64* __restrict__ rates,
                 const f64* __restrict__ settings JAXQ_SHARED(JAXQ_SHARED_PARAMETER),
                 u32* __restrict__ cursors JAXQ_TABLES(JAXQ_TABLE_PARAMETER)) {
  const u64 block = blockIdx.x, thread = threadIdx.x, column = block % JAXQ_COLUMNS;
  const u32 run = runs[block / JAXQ_COLUMNS * kWarp + thread];
  const Clock clock = *clock_in;

  Inputs inputs[1];
  Inputs& in = inputs[0];
#pragma unroll
  for (int i = 0; i < JAXQ_SETTINGS; i++) in.settings[i] = settings[i * JAXQ_COLUMNS + column];
#define JAXQ_SET(k, type, single) in.shared##k = shared_at<single>(shared##k);
  JAXQ_SHARED(JAXQ_SET)
#undef JAXQ_SET
  char* room = reinterpret_cast<char*>(shared_memory);
#define JAXQ_SET(k, type, size)                                                                         \
  const Table<type> home##k = {table##k + block * size * kWarp + thread, is_among(JAXQ_ADDED_TO, k)};   \
  in.table##k = home##k;                                                                                \
  if (is_among(JAXQ_IN_SHARED, k)) {                                                                    \
    in.table##k = {reinterpret_cast<type*>(room) + thread, false};                                      \
    room += sizeof(type) * size * kWarp;                                                                \
    copy(in.table##k, home##k, size);                                                                   \
  }
  JAXQ_TABLES(JAXQ_SET)
#undef JAXQ_SET

  const f64* rate = rates + (JAXQ_SCHEDULED ? clock.rate_row * JAXQ_COLUMNS : 0) + column;
  u64 step = clock.first;
  const auto take_step = [&](i64 row) {
    const Now now = {u32(clock.seed), u32(clock.seed >> 32), run, i64(step)};
    Ahead ahead;
#define JAXQ_DRAW(stream) block_bits(clock.seed, run, stream, step, ahead.bits##stream);
    JAXQ_STREAMS(JAXQ_DRAW)
#undef JAXQ_DRAW
    draw_ahead(&now, &ahead, 0);
    learn(inputs, &now, &row, *rate, &ahead, 0);
    step++, rate += JAXQ_SCHEDULED ? JAXQ_COLUMNS : 0;
  };

  const Walk walk = {slots, starts, JAXQ_START_CURSOR, JAXQ_RESTARTS, clock.seed};
  const u64 end = clock.first + clock.count;
  u32 cursor = cursors[block * kWarp + thread];
  while (step < end) {
    if (JAXQ_OVERLAPS && step % 4 == 0 && end - step >= 4) {
      // The walk keeps four steps ahead. With no branch between them, its loads and the updates' are in flight together.
      Stretch coming = walk_four(walk, run, step, cursor);
#pragma unroll 1
      do {
        const Stretch present = coming;
        cursor = present.cursor;
        coming = walk_four(walk, run, step + 4, cursor);
#pragma unroll
        for (int i = 0; i < 4; i++) take_step(present.rows[i]);
      } while (end - step >= 4);
    } else {
      take_step(JAXQ_WALKS ? move(walk, run, step, cursor, step_bits(clock.seed, run, kTransitionStream, step)) : step);
    }
  }

  cursors[block * kWarp + thread] = cursor;
#define JAXQ_SET(k, type, size) \
  if (is_among(JAXQ_IN_SHARED, k)) copy(home##k, in.table##k, size);
  JAXQ_TABLES(JAXQ_SET)
#undef JAXQ_SET
}
