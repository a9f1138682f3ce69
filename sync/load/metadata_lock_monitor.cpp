#include "sync/load/metadata_lock_monitor.hpp"

namespace penstock {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

metadata_lock_monitor::metadata_lock_monitor(const task_context& task, error_group& errors,
                                             std::function<void(const table_read&)> on_conflict)
    : task_(task),
      errors_(errors),
      on_conflict_(std::move(on_conflict)),
      thread_([this] { errors_.run_and_capture_error([&] { run(); }); }) {}

metadata_lock_monitor::registration metadata_lock_monitor::register_read(const source_table& table, load_id load) {
  // Without snapshots, writers always wait for the reader, so the copy would be canceled every time.
  if (!table.supports_snapshots()) return nullptr;
  auto read = std::make_shared<const table_read>(table.name, load, steady_clock::now());
  const std::scoped_lock lock(mutex_);
  reads_.emplace_back(read);
  return read;
}

std::vector<metadata_lock_monitor::table_read> metadata_lock_monitor::list_long_reads() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(reads_, [](const auto& read) { return read.expired(); });
  std::vector<table_read> long_reads;
  for (const auto& registered : reads_) {
    if (const auto read = registered.lock(); read && steady_clock::now() > read->start_time + 1s)
      long_reads.push_back(*read);
  }
  return long_reads;
}

void metadata_lock_monitor::run() {
  constexpr steady_clock::duration min_interval = 500ms;
  std::unique_ptr<mysql::session> probe;
  for (steady_clock::duration interval = min_interval; true; sleep_for(interval, errors_.get_stop_token())) {
    const std::vector<table_read> reads = list_long_reads();
    interval = min_interval;
    if (reads.empty()) {
      probe.reset();
      continue;
    }
    if (!probe) (probe = task_.connect_source(errors_.get_stop_token()))->query("SET lock_wait_timeout = 1");
    const auto start_time = steady_clock::now();
    const auto is_blocked = [&](const table_read& read) {
      try {
        probe->query(fmt::format("SELECT 1 FROM {} LIMIT 0", read.table.to_sql()));
        return false;
      } catch (const mysql::server_error& error) {
        return error.is_lock_timeout();
      }
    };
    if (const auto blocked = std::ranges::find_if(reads, is_blocked); blocked != reads.end()) {
      on_conflict_(*blocked);
    } else {
      interval = std::max(min_interval, (steady_clock::now() - start_time) * 10);  // probe at most 10% of the time
    }
  }
}

}  // namespace penstock
