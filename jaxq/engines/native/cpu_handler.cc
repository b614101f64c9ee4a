// The XLA FFI handler for the CPU: check the buffers, then share the runs out over XLA's thread pool.
// The indices inside the tables are checked once, where they are built.
#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <memory>
#include <thread>
#include <vector>

#include "cpu_job.h"
#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

namespace jaxq {
namespace {

struct Build {
  const Kernel& kernel;
  FillBits* fill_bits;
};

// The environment variables let tests reach the narrower builds.
Build best_build() {
#ifdef JAXQ_HAS_AVX2
  const bool capable = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && !std::getenv("JAXQ_NO_AVX512");
  if (capable && !std::getenv("JAXQ_NO_AVX2"))
    return wide ? Build{kernel_avx512, fill_bits_avx512} : Build{kernel_avx2, fill_bits_avx2};
#endif
  return {kernel_baseline, fill_bits_baseline};
}

const Build& build() {
  static const Build best = best_build();
  return best;
}

void run_in_parallel(ffi::ThreadPool pool, const Job& job, u64 runs, u64 operations) {
  static const Kernel& kernel = build().kernel;
  constexpr double kWorthWaking = 1 << 18;  // operations in all
  const bool is_small = double(runs) * job.groups * job.clock.count * operations < kWorthWaking;
  const u64 threads = is_small ? 1 : std::clamp<u64>(pool.num_threads(), 1, runs);
  if (threads == 1) return kernel.advance(job, 0, runs);

  // Many small shares keep a slow core from holding the others up; 16 runs keep cursors on their own cache line.
  const u64 share = runs >= 128 * threads ? 16 : runs >= 32 * threads ? 8 : runs >= 4 * threads ? 4 : 1;
  struct Progress {
    std::atomic<u64> next{0}, done{0};
  };
  // A worker that starts late finds nothing left and never touches `job`, so only `progress` must outlive the call.
  const auto progress = std::make_shared<Progress>();
  const auto work = [progress, &job, runs, share] {
    for (u64 begin; (begin = progress->next.fetch_add(share)) < runs;) {
      const u64 end = std::min(begin + share, runs);
      kernel.advance(job, begin, end);
      progress->done += end - begin;
    }
  };
  for (u64 i = 1; i < threads; i++) pool.Schedule([work] { work(); });
  work();
  while (progress->done < runs) std::this_thread::yield();
}

using Indices = ffi::Buffer<ffi::U32>;
using Numbers = ffi::Buffer<ffi::U64>;
using SlotRows = ffi::BufferR2<ffi::U32>;

struct PlugInfo {
  u64 address, operations, draws_lone_runs;
};

bool within(u64 first, u64 count, u64 size) { return first <= size && count <= size - first; }

// After `plug` come the arrays that the runs share, and then the cursors and the tables. The results alias those, so
// they are read through the results alone. A source that does not walk has `rows` rows, or 0 if any step has one.
ffi::Error Advance(ffi::ThreadPool pool, Indices runs, Numbers clock, SlotRows slots, SlotRows starts,
                   ffi::BufferR3<ffi::F64> rates, ffi::Buffer<ffi::F64> settings, Numbers plug, ffi::RemainingArgs arguments,
                   ffi::Result<Indices> cursors, ffi::RemainingRets results, bool walks, bool restarts, int64_t rows) {
  const auto mismatch = [] { return ffi::Error::InvalidArgument("jaxq: the buffers do not fit together. Reinstall jaxq."); };
  const u64 start_slots = starts.dimensions()[0], rate_rows = rates.dimensions()[0];
  if (clock.size_bytes() != sizeof(Clock) || plug.size_bytes() != sizeof(PlugInfo) ||
      cursors->element_count() != runs.element_count() || slots.dimensions()[1] != 4 || starts.dimensions()[1] != 4 ||
      start_slots < 2)
    return mismatch();

  Job job{};
  job.clock = *reinterpret_cast<const Clock*>(clock.typed_data());
  const bool has_rows = walks ? rows == slots.dimensions()[0] : !rows || within(job.clock.first, job.clock.count, rows);
  if (!has_rows || (rate_rows > 1 && !within(job.clock.rate_row, job.clock.count, rate_rows))) return mismatch();

  const auto as_slots = [](const SlotRows& buffer) { return reinterpret_cast<const Slot*>(buffer.typed_data()); };
  const u32 start_cursor = __builtin_clzll(start_slots) - 31;
  job.fill_bits = build().fill_bits;
  job.walk = {as_slots(slots), as_slots(starts), start_cursor, restarts, job.clock.seed}, job.walks = walks;
  job.runs = runs.typed_data(), job.cursors = cursors->typed_data();
  job.groups = rates.dimensions()[1];
  job.rates = rates.typed_data(), job.rate_stride = rate_rows == 1 ? 0 : rates.element_count() / rate_rows;

  std::vector<void*> shared, tables;
  for (size_t i = 0; i + 1 + results.size() < arguments.size(); i++)
    shared.push_back(arguments.get<ffi::AnyBuffer>(i)->untyped_data());
  for (size_t i = 0; i < results.size(); i++) tables.push_back((*results.get<ffi::AnyBuffer>(i))->untyped_data());
  const PlugInfo info = *reinterpret_cast<const PlugInfo*>(plug.typed_data());
  job.plug = reinterpret_cast<Plug*>(info.address), job.plug_draws_lone_runs = info.draws_lone_runs;
  job.shared = shared.data(), job.tables = tables.data(), job.settings = settings.typed_data();
  run_in_parallel(pool, job, runs.element_count(), info.operations);
  return ffi::Error::Success();
}

}  // namespace
}  // namespace jaxq

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxq_advance, jaxq::Advance,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::ThreadPool>()
                                  .Arg<jaxq::Indices>()
                                  .Arg<ffi::Buffer<ffi::U64>>()
                                  .Arg<jaxq::SlotRows>()
                                  .Arg<jaxq::SlotRows>()
                                  .Arg<ffi::BufferR3<ffi::F64>>()
                                  .Arg<ffi::Buffer<ffi::F64>>()
                                  .Arg<ffi::Buffer<ffi::U64>>()
                                  .RemainingArgs()
                                  .Ret<jaxq::Indices>()
                                  .RemainingRets()
                                  .Attr<bool>("walks")
                                  .Attr<bool>("restarts")
                                  .Attr<int64_t>("rows"));

extern "C" jaxq::Plug* jaxq_q_learning() { return jaxq::build().kernel.q_learning; }
extern "C" jaxq::Plug* jaxq_count_rows() { return jaxq::build().kernel.count_rows; }
extern "C" int jaxq_most_lanes() { return jaxq::build().kernel.most_lanes; }
#pragma GCC visibility pop
