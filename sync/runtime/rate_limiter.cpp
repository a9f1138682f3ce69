#include "sync/runtime/rate_limiter.hpp"

#include <algorithm>

#include "sync/runtime/error_group.hpp"

namespace penstock {

void rate_limiter::set_limits(std::uint64_t rows_per_second, std::uint64_t bytes_per_second) {
  const std::scoped_lock lock(mutex_);
  if (rows_per_second == rows_per_second_ && bytes_per_second == bytes_per_second_) return;
  rows_per_second_ = rows_per_second;
  bytes_per_second_ = bytes_per_second;
  is_limiting_ = rows_per_second != 0 || bytes_per_second != 0;
  next_available_time_ = clock::now();
  ++generation_;
  changed_.notify_all();
}

void rate_limiter::acquire_tokens(std::uint64_t rows, std::uint64_t bytes, const std::stop_token& stop) {
  // Idle time earns tokens up to max_burst, so that scheduling delays do not lower the rate.
  constexpr std::chrono::milliseconds max_burst(100);
  constexpr std::chrono::milliseconds min_sleep(5);
  const auto get_seconds = [](std::uint64_t amount, std::uint64_t rate) {
    return rate == 0 ? 0 : static_cast<double>(amount) / static_cast<double>(rate);
  };
  std::unique_lock lock(mutex_);
  const auto now = clock::now();
  const std::chrono::duration<double> cost(
      std::max(get_seconds(rows, rows_per_second_), get_seconds(bytes, bytes_per_second_)));
  const auto due_time = next_available_time_ =
      std::max(next_available_time_, now - max_burst) + std::chrono::duration_cast<clock::duration>(cost);
  if (due_time < now + min_sleep) return;
  changed_.wait_until(lock, stop, due_time, [this, generation = generation_] { return generation != generation_; });
  if (stop.stop_requested()) throw interrupted_error();
}

}  // namespace penstock
