#include "sync/load/worker_pool.hpp"

namespace penstock {

worker_pool::worker_pool(const task_context& task, postgres::endpoint database, error_group& errors)
    : task_(task), database_(std::move(database)), errors_(errors) {}

worker_pool::~worker_pool() { errors_.stop(); }

void worker_pool::resize(std::size_t worker_count) {
  const std::scoped_lock lock(mutex_);
  size_ = worker_count;
  while (threads_.size() < size_)
    threads_.emplace_back(
        [this, index = threads_.size()] { errors_.run_and_capture_error([&] { run_worker(index); }); });
  changed_.notify_all();
}

std::size_t worker_pool::size() {
  const std::scoped_lock lock(mutex_);
  return size_;
}

void worker_pool::add_job(job new_job) {
  const std::scoped_lock lock(mutex_);
  if (new_job.stop.stop_requested()) return;
  const job_priority priority = new_job.priority;
  queue_.emplace(priority, std::move(new_job));
  changed_.notify_all();
}

void worker_pool::remove_jobs(load_id load) {
  std::unique_lock lock(mutex_);
  std::erase_if(queue_, [&](const auto& queued) { return queued.second.load == load; });
  if (!changed_.wait(lock, errors_.get_stop_token(), [&] { return !running_loads_.contains(load); }))
    throw interrupted_error();
}

void worker_pool::run_worker(std::size_t worker_index) {
  constexpr std::chrono::seconds idle_timeout(2);
  const std::stop_token pool_stop = errors_.get_stop_token();
  std::stop_source session_stop;
  std::optional<apply_session> session;
  const auto has_job = [&] { return worker_index < size_ && !queue_.empty(); };
  std::unique_lock lock(mutex_);
  while (!pool_stop.stop_requested()) {
    if (!changed_.wait_for(lock, pool_stop, idle_timeout, has_job)) {
      session.reset();
      changed_.wait(lock, pool_stop, has_job);
      continue;
    }
    job current = std::move(queue_.extract(queue_.begin()).mapped());
    const auto running_entry = running_loads_.insert(current.load);
    lock.unlock();
    if (!session) session.emplace(task_, database_, (session_stop = {}).get_token());
    {
      const auto cancel_session = [&] { session_stop.request_stop(); };
      const std::stop_callback on_load_stop(current.stop, cancel_session);
      const std::stop_callback on_pool_stop(pool_stop, cancel_session);
      try {
        current.run(*session);
      } catch (...) {
        if (!current.stop.stop_requested()) throw;
      }
    }
    current.run = nullptr;
    if (session_stop.stop_requested()) session.reset();
    lock.lock();
    running_loads_.erase(running_entry);
    changed_.notify_all();
  }
}

}  // namespace penstock
