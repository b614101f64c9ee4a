// A plug's operations on CUDA, where a thread has one stepsize.
#pragma once

namespace jaxq {

using i32s = i32;
using i64s = i64;
using u32s = u32;
using u64s = u64;
using f32s = f32;
using f64s = f64;
using flags = flag;

constexpr int kAhead = 1;
constexpr int kWarp = 32;

template <class T>
JAXQ_INLINE T spread(T value) { return value; }

template <class To, class From>
JAXQ_INLINE To convert(From value) { return To(value); }

template <class T>
JAXQ_INLINE T select(flag condition, T yes, T no) { return condition ? yes : no; }

JAXQ_INLINE flag rarely(flag condition) { return condition; }

template <class T>
JAXQ_INLINE flag equal(T a, T b) { return a == b; }

template <class T>
JAXQ_INLINE flag less(T a, T b) { return a < b; }

template <class T>
JAXQ_INLINE flag at_most(T a, T b) { return a <= b; }

template <class T>
JAXQ_INLINE T load(const T* array, i64 offset) { return array[offset]; }

template <class T>
JAXQ_INLINE void store(T* array, i64 offset, T value) { array[offset] = value; }

// Tables lie [entry][thread]. A warp then reads one entry in one piece, and each thread keeps to its own banks.
template <class T>
struct Table {
  T* first;
  bool only_added_to;  // known at compile time, once all is inlined
};

template <class T>
JAXQ_INLINE void add_to(T* entry, T amount) { *entry += amount; }

// For the speed alone: the memory does the adding, so the thread does not wait for the old value.
JAXQ_INLINE void add_to(f64* entry, f64 amount) { atomicAdd(entry, amount); }
JAXQ_INLINE void add_to(i64* entry, i64 amount) { atomicAdd(reinterpret_cast<u64*>(entry), u64(amount)); }

// An entry that is only added to reads as −0, which changes no sum. What is then stored is the amount to add.
template <class T>
JAXQ_INLINE T load(Table<T> table, i64 offset) { return table.only_added_to ? T(-0.0) : table.first[offset * kWarp]; }

template <class T>
JAXQ_INLINE void store(Table<T> table, i64 offset, T value) {
  if (table.only_added_to) return add_to(&table.first[offset * kWarp], value);
  table.first[offset * kWarp] = value;
}

}  // namespace jaxq
