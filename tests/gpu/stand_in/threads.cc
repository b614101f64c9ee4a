// Runs a grid on one core. The threads of a block take turns, and each keeps a stack of its own if any must wait.
#include "threads.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <vector>

#include "driver.h"

namespace {

constexpr u32 kWarp = 32, kMostThreads = 1024, kStackBytes = 1 << 16;

enum State { kReady, kAtWarp, kAtBlock, kDone };

struct Worker : Thread {
  State state;
  u32 offered;  // to the other lanes of its warp
  ucontext_t context;
};

std::mutex one_launch;
Worker workers[kMostThreads], *running;
char stacks[kMostThreads][kStackBytes];
alignas(128) char shared[kMostSharedBytes];
ucontext_t scheduler;
jmp_buf escape;
struct {
  const Entry* entry;
  void** parameters;
  u32 shared_bytes;
  int device;
  Allocation last;  // that a thread touched
  const char* fault;
} launch;

[[noreturn]] void fail(const char* fault) {
  launch.fault = fault;
  longjmp(escape, 1);
}

void wait(State state) {
  running->state = state;
  swapcontext(&running->context, &scheduler);
}

void work() {
  launch.entry->run(running, launch.parameters);
  wait(kDone);
}

// Lets the threads that are in this state go on. Returns whether there were any.
bool release(Worker* first, Worker* end, State state) {
  bool any = false;
  for (Worker* one = first; one < end; one++)
    if (one->state == state) one->state = kReady, any = true;
  return any;
}

void take_turns(u32 count) {
  for (u32 i = 0; i < count; i++) {
    getcontext(&workers[i].context);
    workers[i].context.uc_stack = {stacks[i], 0, kStackBytes};
    makecontext(&workers[i].context, work, 0);
    workers[i].state = kReady;
  }
  do {
    for (u32 first = 0; first < count; first += kWarp) {
      Worker* const end = workers + std::min(first + kWarp, count);
      do {
        for (running = workers + first; running < end; running++)
          if (running->state == kReady) swapcontext(&scheduler, &running->context);
      } while (release(workers + first, end, kAtWarp));
    }
  } while (release(workers, workers + count, kAtBlock));
}

Triple place(u64 number, Triple size) {
  return {u32(number % size.x), u32(number / size.x % size.y), u32(number / size.x / size.y)};
}

}  // namespace

void* anywhere(u64 address, u32 size) {
  if (address % size) fail("a misaligned address");
  return reinterpret_cast<void*>(address);
}

void* in_global(u64 address, u32 size) {
  Allocation& last = launch.last;
  if (address < last.start || address + size > last.end) {
    last = allocation_at(address);
    if (Dl_info module; !last.end && dladdr(reinterpret_cast<void*>(address), &module)) return anywhere(address, size);
    if (address + size > last.end) fail("an address outside every allocation");
    if (last.device >= 0 && last.device != launch.device) fail("an address on another device");
  }
  return anywhere(address, size);
}

void* in_shared(u64 offset, u32 size) {
  if (u64{u32(offset)} + size > launch.shared_bytes) fail("an address outside the block's shared memory");
  return anywhere(reinterpret_cast<u64>(shared + u32(offset)), size);
}

void trap() { fail("a trap"); }
void wait_for_block(Thread*) { wait(kAtBlock); }
void wait_for_warp(Thread*) { wait(kAtWarp); }

u32 value_of_lane(Thread* thread, u32 own, u32 lane) {
  Worker* const self = static_cast<Worker*>(thread);
  self->offered = own;
  wait(kAtWarp);
  const u32 value = (self - self->laneid + lane)->offered;
  wait(kAtWarp);
  return value;
}

const char* run_grid(const Entry& entry, Triple grid, Triple block, u32 shared_bytes, void** parameters, int device) {
  const std::lock_guard held(one_launch);
  launch = {&entry, parameters, shared_bytes, device};
  if (setjmp(escape)) return launch.fault;
  const u32 count = block.x * block.y * block.z;
  for (u64 number = 0; number < u64{grid.x} * grid.y * grid.z; number++) {
    std::fill_n(shared, shared_bytes, 0x55);  // a block finds nothing of use there
    for (u32 i = 0; i < count; i++)
      static_cast<Thread&>(workers[i]) = {place(i, block), block, place(number, grid), grid, i % kWarp, shared};
    if (entry.waits)
      take_turns(count);
    else
      for (u32 i = 0; i < count; i++) entry.run(&workers[i], parameters);
  }
  return nullptr;
}
