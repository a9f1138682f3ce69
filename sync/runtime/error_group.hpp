#pragma once

#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <stop_token>

namespace penstock {

// An operation was canceled by a stop request.
struct interrupted_error : std::exception {};

// A group of threads. The first exception requests a stop of all of them, and is the one that is rethrown. Thread-safe.
class error_group {
 public:
  explicit error_group(const std::stop_token& outer) : outer_stop_callback_(outer, stop_forwarder{&stop_}) {}

  [[nodiscard]] std::stop_token get_stop_token() const { return stop_.get_token(); }
  void stop() { stop_.request_stop(); }

  // Runs `operation` and stores its exception, unless a stop was already requested.
  template <class function>
  void run_and_capture_error(const function& operation) {
    try {
      operation();
    } catch (...) {
      {
        const std::scoped_lock lock(mutex_);
        if (!stop_.stop_requested() && !first_error_) first_error_ = std::current_exception();
      }
      stop();
    }
  }

  void rethrow_first_error() {
    const std::scoped_lock lock(mutex_);
    if (first_error_) std::rethrow_exception(first_error_);
  }

 private:
  struct stop_forwarder {
    std::stop_source* source;
    void operator()() const { source->request_stop(); }
  };

  std::stop_source stop_;
  std::stop_callback<stop_forwarder> outer_stop_callback_;
  std::mutex mutex_;
  std::exception_ptr first_error_;
};

// Throws interrupted_error if a stop is requested before `duration` has elapsed.
inline void sleep_for(std::chrono::nanoseconds duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
  if (stop.stop_requested()) throw interrupted_error();
}

}  // namespace penstock
