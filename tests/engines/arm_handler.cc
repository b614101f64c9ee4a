// Stands in for cpu_handler.cc, which needs XLA. It takes the numbers below, and then a handler's buffers as files.
#include "buffers.h"
#include "cpu_job.h"

using namespace jaxq;

extern "C" Plug jaxq_plug __attribute__((weak));  // without one, the built-in Q-learning runs

enum { kGroups, kLanes, kState, kRestarts, kWalks, kDrawsLoneRuns, kNumbers };

int main(int count, char** arguments) {
  const auto number = [&](int which) { return atoi(arguments[1 + which]); };
  Buffers buffers(count - 1 - kNumbers, arguments + 1 + kNumbers);
  int taken = 0;
  const auto take = [&](auto*& pointer) {
    pointer = static_cast<decltype(+pointer)>(buffers.data[taken]);
    return buffers.bytes[taken++];
  };

  Job job{};
  job.fill_bits = fill_bits_baseline, job.plug = jaxq_plug ? jaxq_plug : kernel_baseline.q_learning;
  job.groups = number(kGroups), job.walks = number(kWalks), job.plug_draws_lone_runs = number(kDrawsLoneRuns);
  const Clock* clock;
  const Slot *slots, *starts;
  const u64 runs = take(job.runs) / sizeof(u32);
  take(clock), take(slots);
  const u32 start_shift = __builtin_clzll(take(starts) / sizeof(Slot)) - 31;
  job.clock = *clock, job.walk = {slots, starts, start_shift, bool(number(kRestarts)), clock->seed};

  const u64 width = job.groups * number(kLanes);
  job.rate_stride = take(job.rates) == width * sizeof(double) ? 0 : width;
  take(job.settings);
  job.shared = buffers.data + taken + 1;  // after the plug's address
  taken = buffers.count - number(kState), take(job.cursors);
  job.tables = buffers.data + taken;
  kernel_baseline.advance(job, 0, runs);
}
