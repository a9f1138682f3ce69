#pragma once

#include <deque>
#include <mutex>
#include <thread>

#include "sync/task/task_service.hpp"

namespace penstock {

// The data behind the console page and /metrics, without row data. Caches the task's status for about a second.
// Thread-safe.
class console_data {
 public:
  console_data(const task_spec& spec, const task_metrics& metrics);

  // Throws std::runtime_error if the task's state cannot be read.
  std::string format_page_json();
  std::string format_metrics();

  // Cancels any query in progress, and ends the sampling.
  void stop() { sampler_.request_stop(); }

 private:
  using clock = std::chrono::steady_clock;

  struct metrics_sample {
    double lag_seconds = 0;
    std::uint64_t rows_copied = 0;
    std::uint64_t rows_streamed = 0;
  };

  void run_sampler(const std::stop_token& stop);
  void refresh_status();

  const task_spec spec_;
  const task_metrics& metrics_;
  std::mutex samples_mutex_;
  std::deque<metrics_sample> samples_;  // one per second
  std::jthread sampler_;

  std::mutex mutex_;  // guards the members below
  task_service service_;
  clock::time_point refresh_time_;
  clock::time_point visible_until_ =
      clock::now();                    // source commits before it were visible at the last scrape that had a status
  std::optional<task_status> status_;  // empty while the target is unreachable
};

}  // namespace penstock
