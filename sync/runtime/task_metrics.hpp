#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace penstock {

// The counters of this process, for the progress display and /metrics. Thread-safe.
struct task_metrics {
  using counter = std::atomic<std::uint64_t>;

  // Upper bounds of the buckets of batch_counts; the last bucket is unbounded.
  static constexpr std::array<double, 8> batch_seconds_bounds{0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60};

  counter rows_copied;
  counter bytes_copied;
  counter rows_inserted;
  counter rows_updated;
  counter rows_deleted;
  counter bytes_streamed;
  counter statements_replayed;
  counter reloads;
  counter retries;
  std::array<counter, batch_seconds_bounds.size() + 1> batch_counts;
  counter batch_microseconds;

  // Gauges of the current run.
  std::atomic<std::int64_t> tables;
  std::atomic<std::int64_t> tables_streaming;
  std::atomic<std::int64_t> rows_remaining;  // from the source's estimates, so it may become negative
  std::atomic<double> lag_seconds;
  std::atomic<bool> holds_task_lock;
  std::atomic<bool> is_retrying;
};

}  // namespace penstock
