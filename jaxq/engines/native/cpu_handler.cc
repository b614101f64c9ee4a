// The XLA FFI handlers for the CPU: check the buffers, then share the runs out over XLA's thread pool.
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

struct Kernel {
  void (*advance)(const Job&, u64, u64);
  FillBits* fill_bits;
};

// The environment variables let tests reach the narrower builds.
Kernel best_kernel() {
#ifdef JAXQ_HAS_AVX2
  const bool capable = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool wide = __builtin_cpu_supports("avx512f") && !std::getenv("JAXQ_NO_AVX512");
  if (capable && !std::getenv("JAXQ_NO_AVX2")) return {advance_avx2, wide ? fill_bits_avx512 : fill_bits_avx2};
#endif
  return {advance_baseline, fill_bits_baseline};
}

void run_in_parallel(ffi::ThreadPool pool, Job job, u64 runs) {
  static const Kernel kernel = best_kernel();
  job.fill_bits = kernel.fill_bits;
  constexpr u64 kWorthWaking = 1 << 14;  // steps in all
  const u64 threads = !job.plug && runs * job.groups * job.clock.count < kWorthWaking ? 1 : std::clamp<u64>(pool.num_threads(), 1, runs);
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
using Reals = ffi::Buffer<ffi::F64>;
using Labels = ffi::Buffer<ffi::S64>;
using IndexRows = ffi::BufferR2<ffi::U32>;

template <class Row>
const Row* rows(const IndexRows& buffer) {
  return reinterpret_cast<const Row*>(buffer.typed_data());
}

// Fills in the walk. Returns whether the buffers fit together.
bool describe_walk(Job& job, Indices runs, ffi::Buffer<ffi::U64> clock, IndexRows slots, IndexRows starts, Indices cursors,
                   bool restarts) {
  const u64 start_slots = starts.dimensions()[0];
  if (clock.size_bytes() != sizeof(Clock) || cursors.element_count() != runs.element_count() ||
      slots.dimensions()[1] != 4 || starts.dimensions()[1] != 4 || start_slots < 2)
    return false;
  job.clock = *reinterpret_cast<const Clock*>(clock.typed_data());
  const u32 start_shift = __builtin_clzll(start_slots) - 31;
  job.walk = {rows<Slot>(slots), rows<Slot>(starts), start_shift, restarts, job.clock.seed};
  job.slots = slots.dimensions()[0];
  job.runs = runs.typed_data();
  job.cursors = cursors.typed_data();
  return true;
}

ffi::Error mismatch() { return ffi::Error::InvalidArgument("jaxq: the buffers do not fit together. Reinstall jaxq."); }

bool within(u64 first, u64 count, u64 size) { return first <= size && count <= size - first; }

// The results are the last arguments, updated in place, so `state` is read through the results alone.
ffi::Error Learn(ffi::ThreadPool pool, Indices runs, ffi::Buffer<ffi::U64> clock, IndexRows slots, IndexRows starts,
                 IndexRows outcomes, Labels state, Labels action, Labels next_state, Reals reward,
                 ffi::Buffer<ffi::PRED> terminated, ffi::BufferR0<ffi::F64> gamma, Reals target, Reals visit_law,
                 ffi::BufferR3<ffi::F64> rates, ffi::RemainingArgs /*state*/, ffi::Result<Indices> cursors,
                 ffi::Result<ffi::AnyBuffer> q, ffi::Result<ffi::BufferR4<ffi::F64>> moment, ffi::Result<Reals> visits,
                 ffi::Result<Reals> error_sum, int64_t actions, int64_t pairs, bool restarts,
                 bool replay, bool averaging, bool by_visits, bool tracks_error) {
  Job job{};
  if (!describe_walk(job, runs, clock, slots, starts, *cursors, restarts)) return mismatch();
  const auto shape = moment->dimensions();
  const u64 groups = shape[1], entries = shape[2], lanes = shape[3], width = groups * lanes;
  const u64 learners = runs.element_count() * width, rate_rows = rates.dimensions()[0];
  const bool single = q->element_type() == ffi::F32;
  const u64 logged = std::min({state.element_count(), action.element_count(), next_state.element_count(),
                               reward.element_count(), terminated.element_count()});
  const bool fit =
      (single ? lanes == 8 && !by_visits && !tracks_error : lanes == 1 || lanes == 2 || lanes == 4) &&
      actions > 0 && entries == u64(pairs + actions) &&
      moment->element_count() == learners * entries && q->size_bytes() == learners * entries * (single ? 4 : 8) &&
      error_sum->element_count() == 2 * learners && visit_law.element_count() == 2 * width &&
      (!by_visits || visits->element_count() == learners * pairs) &&
      (!tracks_error || target.element_count() == entries) &&
      rates.element_count() == rate_rows * width &&
      (rate_rows == 1 || within(job.clock.rate_row, job.clock.count, rate_rows)) && outcomes.dimensions()[1] == 4 &&
      (replay ? runs.element_count() == 1 && within(job.clock.first, job.clock.count, logged)
              : u64(outcomes.dimensions()[0]) == job.slots);
  if (!fit) return mismatch();

  job.outcomes = rows<Outcome>(outcomes), job.replay = replay;
  const auto labels = [](const Labels& column) { return static_cast<const long long*>(column.untyped_data()); };
  job.log = {labels(state), labels(action), labels(next_state), reward.typed_data(), terminated.typed_data()};
  job.actions = actions, job.entries = entries, job.pairs = pairs;
  job.groups = groups, job.lanes = lanes;
  job.averaging = averaging, job.by_visits = by_visits, job.tracks_error = tracks_error;
  job.gamma = *gamma.typed_data(), job.target = target.typed_data();
  job.rates = rates.typed_data(), job.rate_stride = rate_rows == 1 ? 0 : width;
  job.visit_law = visit_law.typed_data();
  job.q = q->untyped_data(), job.moment = moment->typed_data();
  job.visits = visits->typed_data(), job.error_sum = error_sum->typed_data();
  run_in_parallel(pool, job, runs.element_count());
  return ffi::Error::Success();
}

// After `plug` come the arrays that the runs share, and then the cursors and the tables, which the results alias.
// A source that does not walk has `rows` rows, or 0 if it has one for any step.
ffi::Error LearnWithPlug(ffi::ThreadPool pool, Indices runs, ffi::Buffer<ffi::U64> clock, IndexRows slots, IndexRows starts,
                         ffi::BufferR3<ffi::F64> rates, Reals settings, ffi::BufferR0<ffi::U64> plug,
                         ffi::RemainingArgs arguments, ffi::Result<Indices> cursors, ffi::RemainingRets results, bool walks,
                         bool restarts, int64_t rows) {
  Job job{};
  if (!describe_walk(job, runs, clock, slots, starts, *cursors, restarts)) return mismatch();
  const u64 rate_rows = rates.dimensions()[0];
  const bool has_rows = walks ? u64(rows) == job.slots : !rows || within(job.clock.first, job.clock.count, rows);
  if (!has_rows || (rate_rows > 1 && !within(job.clock.rate_row, job.clock.count, rate_rows))) return mismatch();

  std::vector<void*> shared, tables;
  for (size_t i = 0; i + 1 + results.size() < arguments.size(); i++)
    shared.push_back(arguments.get<ffi::AnyBuffer>(i)->untyped_data());
  for (size_t i = 0; i < results.size(); i++) tables.push_back((*results.get<ffi::AnyBuffer>(i))->untyped_data());
  job.plug = reinterpret_cast<Plug*>(*plug.typed_data());
  job.shared = shared.data(), job.tables = tables.data(), job.settings = settings.typed_data();
  job.replay = !walks, job.groups = rates.dimensions()[1];
  job.rates = rates.typed_data(), job.rate_stride = rate_rows == 1 ? 0 : rates.element_count() / rate_rows;
  run_in_parallel(pool, job, runs.element_count());
  return ffi::Error::Success();
}

ffi::Error Count(ffi::ThreadPool pool, Indices runs, ffi::Buffer<ffi::U64> clock, IndexRows slots, IndexRows starts,
                 ffi::RemainingArgs /*state*/, ffi::Result<Indices> cursors, ffi::Result<Reals> counts, bool restarts) {
  Job job{};
  if (!describe_walk(job, runs, clock, slots, starts, *cursors, restarts) ||
      counts->element_count() != runs.element_count() * job.slots)
    return mismatch();
  job.counts = counts->typed_data(), job.groups = 1;
  run_in_parallel(pool, job, runs.element_count());
  return ffi::Error::Success();
}

auto bind_walk() {
  return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Indices>().Arg<ffi::Buffer<ffi::U64>>().Arg<IndexRows>().Arg<IndexRows>();
}

}  // namespace
}  // namespace jaxq

using namespace jaxq;

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxq_learn, Learn,
                              bind_walk()
                                  .Arg<IndexRows>()
                                  .Arg<Labels>()
                                  .Arg<Labels>()
                                  .Arg<Labels>()
                                  .Arg<Reals>()
                                  .Arg<ffi::Buffer<ffi::PRED>>()
                                  .Arg<ffi::BufferR0<ffi::F64>>()
                                  .Arg<Reals>()
                                  .Arg<Reals>()
                                  .Arg<ffi::BufferR3<ffi::F64>>()
                                  .RemainingArgs()
                                  .Ret<Indices>()
                                  .Ret<ffi::AnyBuffer>()
                                  .Ret<ffi::BufferR4<ffi::F64>>()
                                  .Ret<Reals>()
                                  .Ret<Reals>()
                                  .Attr<int64_t>("actions")
                                  .Attr<int64_t>("pairs")
                                  .Attr<bool>("restarts")
                                  .Attr<bool>("replay")
                                  .Attr<bool>("averaging")
                                  .Attr<bool>("by_visits")
                                  .Attr<bool>("tracks_error"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxq_learn_with_plug, LearnWithPlug,
                              bind_walk()
                                  .Arg<ffi::BufferR3<ffi::F64>>()
                                  .Arg<Reals>()
                                  .Arg<ffi::BufferR0<ffi::U64>>()
                                  .RemainingArgs()
                                  .Ret<Indices>()
                                  .RemainingRets()
                                  .Attr<bool>("walks")
                                  .Attr<bool>("restarts")
                                  .Attr<int64_t>("rows"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxq_count, Count,
                              bind_walk().RemainingArgs().Ret<Indices>().Ret<Reals>().Attr<bool>("restarts"));
#pragma GCC visibility pop
