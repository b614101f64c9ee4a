// A stream's random bits, as many Philox blocks at a time as the instruction set allows.
#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "cpu_job.h"

namespace jaxq {
namespace {

// Each word is in the low half of a 64-bit lane. The multiplier ignores the high halves.
#if defined(__AVX512F__)
struct Lanes {
  using Word = u64 __attribute__((vector_size(64)));
  static constexpr Word kOrder = {0, 4, 1, 5, 2, 6, 3, 7};  // of the blocks, which `store` undoes
  JAXQ_INLINE void multiply(Word x, u32 factor, Word& high, Word& low) {
    low = Word(_mm512_mul_epu32(__m512i(x), _mm512_set1_epi64(factor)));
    high = Word(_mm512_shuffle_epi32(__m512i(low), _MM_PERM_DDBB));
  }
  JAXQ_INLINE __m512i join(Word low, Word high) {
    return _mm512_mask_shuffle_epi32(__m512i(low), 0xAAAA, __m512i(high), _MM_PERM_CCAA);
  }
  JAXQ_INLINE void store(const Word (&x)[4], u32* bits) {
    const __m512i front = join(x[0], x[1]), back = join(x[2], x[3]);
    _mm512_storeu_si512(bits, _mm512_unpacklo_epi64(front, back));
    _mm512_storeu_si512(bits + 16, _mm512_unpackhi_epi64(front, back));
  }
};
#elif defined(__AVX2__)
struct Lanes {
  using Word = u64 __attribute__((vector_size(32)));
  static constexpr Word kOrder = {0, 2, 1, 3};
  JAXQ_INLINE void multiply(Word x, u32 factor, Word& high, Word& low) {
    low = Word(_mm256_mul_epu32(__m256i(x), _mm256_set1_epi64x(factor)));
    high = Word(_mm256_shuffle_epi32(__m256i(low), 0xF5));
  }
  JAXQ_INLINE __m256i join(Word low, Word high) { return _mm256_blend_epi32(__m256i(low), __m256i(high << 32), 0xAA); }
  JAXQ_INLINE void store(const Word (&x)[4], u32* bits) {
    const __m256i front = join(x[0], x[1]), back = join(x[2], x[3]);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(bits), _mm256_unpacklo_epi64(front, back));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(bits + 8), _mm256_unpackhi_epi64(front, back));
  }
};
#endif

#ifdef __AVX2__
using Word = Lanes::Word;
constexpr int kBlocks = sizeof(Word) / sizeof(u64);
constexpr int kWays = kBlocks / 2;  // each round waits for the one before, so as many vectors take turns as registers allow
static_assert(kBlocks - 1 <= kSpareBlocks);

template <int kVectors>
JAXQ_INLINE void fill(u64 seed, u32 run, u32 stream, Word& block, u32* bits) {
  Word x[kVectors][4];
  for (int v = 0; v < kVectors; v++, block += kBlocks)
    x[v][0] = block, x[v][1] = block >> 32, x[v][2] = Word{} + run, x[v][3] = Word{} + stream;
#pragma GCC unroll 10
  for (int round = 0; round < kRounds; round++)
    for (int v = 0; v < kVectors; v++) philox_round<Lanes>(seed, round, x[v]);
  for (int v = 0; v < kVectors; v++) Lanes::store(x[v], bits + 4 * kBlocks * v);
}
#endif

}  // namespace

void JAXQ_FILL_BITS(u64 seed, u32 run, u64 first, int blocks, u32* bits, u32 stream) {
#ifdef __AVX2__
  Word block = Lanes::kOrder + first;
  int i = 0;
  for (; i + kWays * kBlocks <= blocks; i += kWays * kBlocks) fill<kWays>(seed, run, stream, block, bits + 4 * i);
  for (; i < blocks; i += kBlocks) fill<1>(seed, run, stream, block, bits + 4 * i);
#else
  for (int i = 0; i < blocks; i++) {
    u32 words[4];
    block_bits(seed, run, stream, first + i, words);
    for (int j = 0; j < 4; j++) bits[4 * i + j] = words[j];
  }
#endif
}

}  // namespace jaxq
