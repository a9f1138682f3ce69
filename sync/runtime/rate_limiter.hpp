#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <stop_token>

namespace penstock {

// Limits the total rows and bytes per second of the threads that share it. Thread-safe.
class rate_limiter {
 public:
  // Zero means unlimited. A change also wakes the waiting threads.
  void set_limits(std::uint64_t rows_per_second, std::uint64_t bytes_per_second);
  [[nodiscard]] bool is_limiting() const { return is_limiting_.load(std::memory_order_relaxed); }
  // Blocks until the limits allow `rows` and `bytes`. Throws interrupted_error after a stop request.
  void acquire_tokens(std::uint64_t rows, std::uint64_t bytes, const std::stop_token& stop);

 private:
  using clock = std::chrono::steady_clock;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::atomic<bool> is_limiting_ = false;
  std::uint64_t rows_per_second_ = 0;
  std::uint64_t bytes_per_second_ = 0;
  std::uint64_t generation_ = 0;
  clock::time_point next_available_time_;
};

}  // namespace penstock
