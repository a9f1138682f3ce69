#pragma once

#include <atomic>
#include <thread>
#include <vector>

#include "sync/runtime/error_group.hpp"

namespace penstock {

// Runs jobs 0 to `job_count` - 1 on up to `thread_count` threads. Each thread calls `create_worker` with a stop token,
// then calls the result with each job index that it dequeues. The first exception stops all threads and is rethrown.
template <class function>
void run_in_parallel(std::size_t job_count, std::size_t thread_count, const std::stop_token& stop,
                     const function& create_worker) {
  error_group errors(stop);
  std::atomic<std::size_t> next_job = 0;
  const auto run_jobs = [&] {
    auto worker = create_worker(errors.get_stop_token());
    for (std::size_t job = next_job++; job < job_count && !errors.get_stop_token().stop_requested(); job = next_job++)
      worker(job);
  };
  std::vector<std::jthread> thread_pool;
  while (thread_pool.size() < std::min(job_count, thread_count))
    thread_pool.emplace_back([&] { errors.run_and_capture_error(run_jobs); });
  thread_pool.clear();
  errors.rethrow_first_error();
  if (stop.stop_requested()) throw interrupted_error();
}

}  // namespace penstock
