#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <stop_token>

#include "sync/runtime/error_group.hpp"

namespace penstock {

// Blocks threads while a task is paused. Otherwise a call costs one atomic load. Thread-safe.
class pause_gate {
 public:
  void set_paused(bool is_paused) {
    const std::scoped_lock lock(mutex_);
    is_paused_ = is_paused;
    changed_.notify_all();
  }

  // Throws interrupted_error after a stop request.
  void wait_while_paused(const std::stop_token& stop) {
    if (!is_paused_.load(std::memory_order_relaxed)) return;
    std::unique_lock lock(mutex_);
    if (!changed_.wait(lock, stop, [&] { return !is_paused_; })) throw interrupted_error();
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::atomic<bool> is_paused_ = false;
};

}  // namespace penstock
