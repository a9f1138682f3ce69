#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "schema/catalog/catalog.hpp"
#include "sync/runtime/error_group.hpp"
#include "sync/runtime/task_context.hpp"

namespace penstock {

// A copy holds a shared metadata lock, so an ALTER that waits for it blocks the application's queries. This probes each
// table that has been read for over a second with `lock_wait_timeout = 1`, and reports a timeout. Thread-safe.
class metadata_lock_monitor {
 public:
  struct table_read {
    source_name table;
    load_id load{};
    std::chrono::steady_clock::time_point start_time;
  };
  // The read is monitored while this exists.
  using registration = std::shared_ptr<const table_read>;

  // `on_conflict` runs on the monitor's thread. An exception from it stops `errors`.
  metadata_lock_monitor(const task_context& task, error_group& errors,
                        std::function<void(const table_read&)> on_conflict);
  metadata_lock_monitor(const metadata_lock_monitor&) = delete;
  metadata_lock_monitor& operator=(const metadata_lock_monitor&) = delete;
  ~metadata_lock_monitor() { errors_.stop(); }

  [[nodiscard]] registration register_read(const source_table& table, load_id load);

 private:
  std::vector<table_read> list_long_reads();
  void run();

  const task_context& task_;
  error_group& errors_;
  std::function<void(const table_read&)> on_conflict_;
  std::mutex mutex_;
  std::list<std::weak_ptr<const table_read>> reads_;
  std::jthread thread_;
};

}  // namespace penstock
