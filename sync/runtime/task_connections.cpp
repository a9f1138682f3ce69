#include "sync/runtime/task_connections.hpp"

#include <algorithm>
#include <thread>

#include "connectors/state/runner_lock.hpp"
#include "sync/runtime/error_group.hpp"

namespace penstock {

mysql::session& task_connections::get_source() {
  if (!source_) source_ = std::make_unique<mysql::session>(spec.source, stop, std::chrono::hours(1));
  return *source_;
}

const mysql::server_info& task_connections::get_server_info() {
  if (!server_info_) server_info_ = mysql::read_server_info(get_source());
  return *server_info_;
}

state::task_store& task_connections::get_store(const std::string& database) {
  return stores_.try_emplace(database, spec.target.with_database(database), spec.name, stop).first->second;
}

state::task_record task_connections::read_task_record() {
  auto stored_record = get_store().find();
  if (!stored_record)
    throw precondition_error(fmt::format("the target has no task named {}; start it with sync or migrate", spec.name));
  return std::move(*stored_record);
}

std::unique_ptr<postgres::session> task_connections::connect(const std::string& database) const {
  try {
    return std::make_unique<postgres::session>(spec.target.with_database(database), stop);
  } catch (const postgres::missing_database_error&) {
    return nullptr;
  }
}

std::optional<state::stored_pipeline> task_connections::load_pipeline(const std::string& database) const {
  const auto target = connect(database);
  return target ? state::pipeline_store(*target, spec.name).load() : std::nullopt;
}

void task_connections::disconnect() {
  source_.reset();
  server_info_.reset();
  stores_.clear();
}

std::unique_ptr<postgres::session> acquire_task_lock(task_connections& connections, const std::string& database) {
  // The session of a runner that has just exited may still be open.
  constexpr int max_attempts = 300;
  auto target = std::make_unique<postgres::session>(connections.spec.target.with_database(database), connections.stop);
  for (int attempt = 0; !state::try_lock(*target, connections.spec.name); ++attempt) {
    if (attempt == max_attempts) {
      throw precondition_error({.message = fmt::format("a runner holds the lock of task {}", connections.spec.name),
                                .hint = "stop that runner first"});
    }
    sleep_for(std::chrono::milliseconds(10), connections.stop);
  }
  return target;
}

bool has_reached(task_connections& connections, const state::task_record& record, binlog_coordinate coordinate) {
  return std::ranges::all_of(record.databases, [&](const std::string& database) {
    const auto status = connections.get_store(database).read_pipeline_status();
    return status && status->definition_number == record.definition_number &&
           status->last_reload == record.last_reload && status->non_streaming_table_count == 0 &&
           status->views_are_current && status->at.get_coordinate() >= coordinate;
  });
}

std::int64_t get_unix_seconds() { return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()); }

std::size_t get_worker_count(const task_tuning& tuning, std::chrono::nanoseconds round_trip) {
  // Workers mostly wait for I/O. The limit bounds the load on a production source.
  constexpr unsigned max_default_workers = 8;
  if (tuning.workers != 0) return tuning.workers;
  return round_trip > std::chrono::milliseconds(8)
             ? max_default_workers
             : std::clamp(std::thread::hardware_concurrency(), 3U, max_default_workers);
}

}  // namespace penstock
