// The CUDA kernel as plain C++, one thread after another. No thread reads another's memory, so the order is free.
#include <utility>

#define __global__
#define __shared__ static
#define __launch_bounds__(threads)
static struct {
  unsigned x;
} blockIdx, threadIdx;

#include "cuda_kernel.cu"

template <class... Pointers, size_t... i>
void call(void (*kernel)(Pointers...), void** buffers, std::index_sequence<i...>) {
  kernel(static_cast<Pointers>(buffers[i])...);
}

extern "C" void launch(unsigned grid, void** buffers) {
  for (blockIdx.x = 0; blockIdx.x < grid; blockIdx.x++)
    for (threadIdx.x = 0; threadIdx.x < BLOCK; threadIdx.x++) call(advance_runs, buffers, std::make_index_sequence<16>());
}
