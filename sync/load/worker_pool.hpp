#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "sync/runtime/apply_session.hpp"
#include "sync/runtime/error_group.hpp"

namespace penstock {

// Threads that run the jobs of loads. Each opens its connections on demand, and closes them when idle. Thread-safe.
class worker_pool {
 public:
  using job_priority = std::pair<int, std::int64_t>;  // the lowest runs first

  struct job {
    job_priority priority;
    load_id load{};
    std::stop_token stop;  // the load's; a stop request cancels the worker's connections
    std::function<void(apply_session&)> run;
  };

  // A job that throws stops `errors`, unless its load was stopped.
  worker_pool(const task_context& task, postgres::endpoint database, error_group& errors);
  worker_pool(const worker_pool&) = delete;
  worker_pool& operator=(const worker_pool&) = delete;
  ~worker_pool();

  void resize(std::size_t worker_count);
  [[nodiscard]] std::size_t size();
  void add_job(job new_job);
  // For a load whose stop has been requested: removes its queued jobs, and waits for its running ones.
  void remove_jobs(load_id load);

 private:
  void run_worker(std::size_t worker_index);

  const task_context& task_;
  postgres::endpoint database_;
  error_group& errors_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::multimap<job_priority, job> queue_;
  std::multiset<load_id> running_loads_;
  std::size_t size_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace penstock
