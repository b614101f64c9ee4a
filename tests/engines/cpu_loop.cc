// A CPU plug as a plain program, which learns from rows 0, 1, …: cpu_loop STEPS RUNS RATES SETTINGS SHARED… TABLE…
#include "buffers.h"
#include "source.h"
#define JAXQ_FILL_BITS fill_bits_baseline
#include "cpu_bits.cc"

int main(int count, char** arguments) {
  Buffers buffers(count - 2, arguments + 2);
#define COUNT(...) +1
  const int runs = buffers.bytes[0] / sizeof(u32), shared = 0 JAXQ_SHARED(COUNT);
  Job job{};
  job.fill_bits = fill_bits_baseline;
  job.runs = static_cast<u32*>(buffers.data[0]);
  job.rates = static_cast<f64*>(buffers.data[1]), job.groups = buffers.bytes[1] / sizeof(f64s);
  job.settings = static_cast<f64*>(buffers.data[2]);
  job.shared = buffers.data + 3, job.tables = job.shared + shared;

  static Tile tile;
  job.clock.count = tile.count = atoi(arguments[1]);
  for (int run = 0; run < runs; run++)
    for (int step = 0; step < tile.count; step++) tile.drawn[run][step] = step;
  jaxq_plug(job, tile, runs);
}
