// The CUDA kernel as plain C++, one thread after another. No thread reads another's memory, so the order is free.
#define __global__
#define __shared__ static
#define __launch_bounds__(threads)
static struct {
  unsigned x;
} blockIdx, threadIdx;

#include "cuda_kernel.cu"

template <class... Pointers>
void call(void (*kernel)(Pointers...), void** buffers) {
  struct InOrder {
    InOrder(void (*kernel)(Pointers...), Pointers... arguments) { kernel(arguments...); }
  };
  InOrder{kernel, static_cast<Pointers>(*buffers++)...};
}

extern "C" void launch(unsigned grid, void** buffers) {
  for (blockIdx.x = 0; blockIdx.x < grid; blockIdx.x++)
    for (threadIdx.x = 0; threadIdx.x < BLOCK; threadIdx.x++) call(advance, buffers);
}
