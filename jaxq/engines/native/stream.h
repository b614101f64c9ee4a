// The random stream and the alias draw, for the CPU and CUDA kernels. jaxq/core defines both.
#pragma once

#ifdef __CUDACC__
#define JAXQ_INLINE static __device__ __forceinline__
#else
#define JAXQ_INLINE static inline __attribute__((always_inline))
#endif

namespace jaxq {

using u32 = unsigned int;
using u64 = unsigned long long;

constexpr u32 kTransitionStream = 0, kRestartStream = 1;
constexpr u32 kRestart = 0;  // in place of a cursor: draw the next state from the start distribution

struct alignas(16) Slot {
  u32 threshold, alias, kept_cursor, alias_cursor;
};

// The steps of one call.
struct Clock {
  u64 seed, first, count;
  u64 rate_row;  // the first step's row in the table of stepsizes
};

struct OneCounter {
  using Word = u32;
  JAXQ_INLINE void multiply(u32 x, u32 factor, u32& high, u32& low) {
    const u64 product = u64{x} * factor;
    high = product >> 32, low = u32(product);
  }
};

constexpr int kRounds = 10;

// One round of Philox 4x32-10, in place. `Lanes` says how many counters a word holds and how to multiply them.
template <class Lanes>
JAXQ_INLINE void philox_round(u64 seed, u32 round, typename Lanes::Word (&x)[4]) {
  const u32 k0 = u32(seed) + round * 0x9E3779B9u, k1 = u32(seed >> 32) + round * 0xBB67AE85u;
  typename Lanes::Word high0, low0, high1, low1;
  Lanes::multiply(x[0], 0xD2511F53u, high0, low0);
  Lanes::multiply(x[2], 0xCD9E8D57u, high1, low1);
  x[0] = high1 ^ (x[1] ^ k0), x[1] = low1, x[2] = high0 ^ (x[3] ^ k1), x[3] = low0;
}

JAXQ_INLINE void block_bits(u64 seed, u32 run, u32 stream, u64 block, u32 (&bits)[4]) {
  bits[0] = u32(block), bits[1] = block >> 32, bits[2] = run, bits[3] = stream;
#ifdef __CUDACC__
#pragma unroll
#else
#pragma GCC unroll 10
#endif
  for (int round = 0; round < kRounds; round++) philox_round<OneCounter>(seed, round, bits);
}

// Chosen without an index, which would move the block from a GPU's registers to its memory.
JAXQ_INLINE u32 word_for(u64 step, const u32 (&bits)[4]) {
  return step & 2 ? (step & 1 ? bits[3] : bits[2]) : (step & 1 ? bits[1] : bits[0]);
}

JAXQ_INLINE u32 step_bits(u64 seed, u32 run, u32 stream, u64 step) {
  u32 bits[4];
  block_bits(seed, run, stream, step / 4, bits);
  return word_for(step, bits);
}

// Returns the slot that `bits` choose, and moves the cursor on.
JAXQ_INLINE u32 draw(const Slot* __restrict__ slots, u32& cursor, u32 bits) {
#if defined(__x86_64__) && !defined(__CUDACC__)
  asm("" : "+r"(bits));  // so that it is loaded once
  u32 index = (cursor >> 5) + (bits >> (cursor & 31));
  // Compilers make a branch of this choice, and it is a coin toss. They also spend three instructions on the address.
  const u64 doubled = u32(index + index);
  asm("mov 8(%[slots], %[at], 8), %[cursor]\n\tcmp (%[slots], %[at], 8), %[bits]\n\t"
      "cmovae 12(%[slots], %[at], 8), %[cursor]\n\tcmovae 4(%[slots], %[at], 8), %[index]"
      : [cursor] "=&r"(cursor), [index] "+&r"(index)
      : [slots] "r"(slots), [at] "r"(doubled), [bits] "r"(bits)
      : "cc");
  return index;
#else
  const u32 index = (cursor >> 5) + (bits >> (cursor & 31));
  const Slot slot = slots[index];
  const bool keep = bits < slot.threshold;
  cursor = keep ? slot.kept_cursor : slot.alias_cursor;
  return keep ? index : slot.alias;
#endif
}

struct Walk {
  const Slot *slots, *starts;
  u32 start_cursor;
  bool restarts;
  u64 seed;
};

JAXQ_INLINE u32 move(const Walk& walk, u32 run, u64 step, u32& cursor, u32 bits) {
  const u32 slot = draw(walk.slots, cursor, bits);
  if (walk.restarts && cursor == kRestart) {
    cursor = walk.start_cursor;
    draw(walk.starts, cursor, step_bits(walk.seed, run, kRestartStream, step));
  }
  return slot;
}

}  // namespace jaxq
