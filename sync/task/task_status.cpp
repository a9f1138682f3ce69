#include "sync/task/task_status.hpp"

#include <spdlog/spdlog.h>

#include "connectors/mysql/binlog/dump.hpp"
#include "connectors/postgres/introspection.hpp"
#include "sync/capture/start_position.hpp"
#include "sync/runtime/error_group.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;
using clock = std::chrono::steady_clock;
using state::task_outcome;

// A runner commits its checkpoint at every binlog heartbeat. A longer interval counts as lag.
constexpr double max_heartbeat_interval_seconds = 2.5;
// A runner that started just before `wait` gets this long to update the task record.
constexpr auto runner_start_grace_period = 1500ms;

constexpr const char* catching_up_reason = "the task is still catching up";
constexpr auto wait_log_delay = 2s;

std::string get_task_state(task_connections& connections, const state::task_record& record) {
  if (record.outcome == task_outcome::completed) return "completed";
  if (record.outcome == task_outcome::failed) return "failed";
  if (record.paused) return "paused";
  const bool has_runner = connections.get_store().has_runner();
  if (connections.get_store().has_retrying_runner() && (!has_runner || !record.error.empty())) return "retrying";
  if (!has_runner) return has_started(connections, record) ? "stopped" : "not_started";
  const auto last = connections.get_store().read_last_modification();
  if (!last || !last->is_in_progress()) return "running";
  return last->status == state::modification_status::merging ? "merging" : "modifying";
}

std::string get_url_address(const std::string& url) { return url.substr(url.rfind('@') + 1); }

class catch_up_waiter {
 public:
  explicit catch_up_waiter(task_connections& connections)
      : connections_(connections), server_identity_(connections.get_server_info().identity) {
    if (connections.get_server_info().is_on("log_bin"))
      binlog_end_ = mysql::read_binlog_end_with_gtids(connections.get_source(), connections.get_server_info());
  }

  // Returns an empty string when the task has caught up.
  std::string get_wait_reason() {
    const bool may_be_starting = clock::now() < start_time_ + runner_start_grace_period;
    const auto record = connections_.get_store().find();
    if (!record) return "the task has not started";
    if (record->outcome == task_outcome::completed) return "";
    was_open_ = was_open_ || record->outcome == task_outcome::open;
    if (record->outcome == task_outcome::failed) {
      if (was_open_ || !may_be_starting)
        throw user_error({.message = "the task has failed", .row_data = record->error});
      return "the task has failed: " + record->error;
    }
    const auto last = connections_.get_store().read_last_modification();
    if (last && last->is_in_progress()) awaited_modification_ = last->id;
    if (last && last->status == state::modification_status::failed &&
        (last->id == awaited_modification_ || last->after == connections_.spec.definition)) {
      throw user_error({.message = fmt::format("modification {} has failed", last->id), .row_data = last->reason});
    }
    if (!(last && last->is_in_progress()) && has_caught_up()) {
      return may_be_starting && record->definition != connections_.spec.definition &&
                     !connections_.get_store().has_runner()
                 ? "no runner is active"
                 : "";
    }
    if (record->paused) return "the task is paused; run resume";
    if (const auto blocking = find_blocking_error(connections_, *record)) {
      // An attempt from before this wait says nothing about a cause that was just removed.
      if (std::chrono::duration<double>(blocking->attempt_age_seconds) < clock::now() - start_time_)
        throw user_error({.message = "a table is blocked", .row_data = blocking->text});
      if (connections_.get_store().has_runner()) return "a table is blocked: " + blocking->text;
    }
    if (!record->error.empty()) return "the runner is retrying: " + record->error;
    return connections_.get_store().has_runner() ? catching_up_reason : "no runner is active";
  }

 private:
  bool has_caught_up() {
    // A modification may have ended since the caller read the record.
    const state::task_record record = connections_.read_task_record();
    for (const std::string& database : record.databases) {
      const auto pipeline = connections_.get_store(database).read_pipeline_status();
      if (!pipeline || (pipeline->server != server_identity_ &&
                        (binlog_end_.gtids.empty() || !pipeline->at.gtids.contains(binlog_end_.gtids))))
        return false;
      if (pipeline->server == server_identity_ && pipeline->at.get_coordinate() > binlog_end_.get_coordinate() &&
          pipeline->at.get_coordinate() > connections_.read_binlog_end())
        return false;  // the source's binlog was reset
    }
    return has_reached(connections_, record,
                       connections_.get_store().read_pipeline_status()->server == server_identity_
                           ? binlog_end_.get_coordinate()
                           : binlog_coordinate{});
  }

  task_connections& connections_;
  std::string server_identity_;
  position binlog_end_;
  clock::time_point start_time_ = clock::now();
  bool was_open_ = false;
  std::uint64_t awaited_modification_ = 0;
};

// The target has the task's state, so a runner that cannot write to it cannot store its error either.
std::string explain_unstored_error(state::task_store& store) {
  return store.is_read_only()
             ? "the target is read-only; connect to the primary, or turn default_transaction_read_only off"
             : "the runner cannot write to the target; its log has the cause";
}

object_report create_object_report(const std::string& database, const state::object_status& object,
                                   std::optional<double> pipeline_lag_seconds) {
  object_report report{object.source,      database + '.' + object.target, object.filter, object.state,
                       object.rows_copied, object.rows_expected,           object.loads};
  if (pipeline_lag_seconds && object.was_live)
    report.lag_seconds = std::max(*pipeline_lag_seconds, object.stale_seconds);
  if (!object.error.empty()) report.error = object.error;
  report.redacted_error = object.redacted_error;
  return report;
}

// Prefers the error of a table that waits for a lock.
std::string describe_timeout(task_connections& connections, const std::string& wait_reason) {
  if (wait_reason != catching_up_reason) return wait_reason;
  const task_status status = read_status(connections);
  for (const object_report& object : status.objects) {
    if (object.error) return *object.error;
  }
  return status.error.value_or(wait_reason);
}

}  // namespace

task_status read_status(task_connections& connections, std::size_t max_event_count) {
  task_status status{.task = connections.spec.name};
  const auto record = connections.get_store().find();
  if (!record) return status;
  status.state = get_task_state(connections, *record);
  if (!record->error.empty()) status.error = record->error;
  status.redacted_error = record->redacted_error;
  if (status.state == "retrying" && !status.error)
    status.error = status.redacted_error = explain_unstored_error(connections.get_store());
  std::optional<position> oldest;
  for (const std::string& database : record->databases) {
    state::task_store& store = connections.get_store(database);
    if (max_event_count > 0) std::ranges::move(store.read_events(max_event_count), std::back_inserter(status.events));
    const auto pipeline = store.read_pipeline_status();
    if (!pipeline) continue;
    if (!pipeline->at.file.empty() && (!oldest || pipeline->at.get_coordinate() < oldest->get_coordinate()))
      oldest = pipeline->at;
    const double lag =
        pipeline->lag_seconds + (pipeline->idle_seconds > max_heartbeat_interval_seconds ? pipeline->idle_seconds : 0);
    if (oldest && record->outcome != task_outcome::completed)
      status.lag_seconds = std::max(status.lag_seconds.value_or(0), lag);
    for (const state::error_texts& error : store.read_unassigned_errors()) {
      ++status.blocked_table_count;
      if (status.error) continue;
      status.error = error.text;
      status.redacted_error = error.redacted_text;
    }
    const state::state_table_sizes sizes = store.read_table_sizes();
    status.drift += pipeline->drift;
    status.altered_values += sizes.altered_values;
    status.backlog_bytes += sizes.backlog_bytes;
    for (const state::object_status& object : store.read_objects()) {
      const object_report& report = status.objects.emplace_back(
          create_object_report(database, object, status.lag_seconds ? std::optional(lag) : std::nullopt));
      status.lag_seconds = std::max(status.lag_seconds, report.lag_seconds);
    }
  }
  status.blocked_table_count += status.count_objects("blocked");
  if (oldest) status.position = oldest->to_text();
  std::ranges::stable_sort(status.events, {}, &state::task_event::unix_microseconds);
  if (status.events.size() > max_event_count)
    status.events.erase(status.events.begin(), status.events.end() - static_cast<std::ptrdiff_t>(max_event_count));
  return status;
}

std::vector<task_status> list_tasks(const postgres::endpoint& target) {
  std::vector<std::string> databases{target.get_database()};
  if (databases[0].empty())
    databases =
        postgres::list_connectable_databases(*postgres::connect_to_any_database(target.with_database("postgres"), {}));
  std::vector<task_status> tasks;
  for (const std::string& database : databases) {
    const postgres::endpoint server = target.with_database(database);
    for (const std::string& name : state::task_store(server, "", {}).list_task_names()) {
      task_connections connections({.name = name, .target = server, .definition = {.target_database = database}}, {});
      tasks.push_back(read_status(connections));
    }
  }
  return tasks;
}

std::optional<std::string> find_health_problem(const task_status& status, double max_lag_seconds) {
  if (!is_one_of(status.state, "running modifying merging completed")) return "the task is " + status.state;
  if (const std::size_t blocked_count = status.blocked_table_count; blocked_count > 0)
    return fmt::format("{} of its tables {} blocked", blocked_count, blocked_count == 1 ? "is" : "are");
  if (status.lag_seconds > max_lag_seconds) return fmt::format("its lag exceeds {:g} s", max_lag_seconds);
  return std::nullopt;
}

std::optional<state::blocking_error> find_blocking_error(task_connections& connections,
                                                         const state::task_record& record) {
  std::optional<state::blocking_error> latest;
  for (const std::string& database : record.databases) {
    const auto error = connections.get_store(database).find_blocking_error();
    if (error && (!latest || error->attempt_age_seconds < latest->attempt_age_seconds)) latest = error;
  }
  return latest;
}

bool has_started(task_connections& connections, const state::task_record& record) {
  return std::ranges::any_of(record.databases, [&](const std::string& database) {
    return connections.get_store(database).read_pipeline_status().has_value();
  });
}

void check_same_source(task_connections& connections, const state::task_record& record) {
  bool is_other_source = record.definition.source_database != connections.spec.definition.source_database;
  const auto pipeline = connections.get_store().read_pipeline_status();
  if (!is_other_source && pipeline && pipeline->server != connections.get_server_info().identity &&
      get_url_address(record.source) != get_url_address(connections.spec.source.to_display_text())) {
    try {
      is_other_source =
          !state::has_full_reload_request(record, pipeline->last_reload) &&
          (pipeline->at.gtids.empty() || !check_resume(connections.get_source(), connections.get_server_info(),
                                                       {pipeline->at, {.server = pipeline->server}}));
    } catch (const mysql::binlog_unavailable_error&) {
      is_other_source = true;
    }
  }
  if (!is_other_source) return;
  throw precondition_error(
      {.code = error_code::needs_task_file,
       .message = fmt::format("task {} is stored for another source, {}", connections.spec.name, record.source),
       .hint = "set another `name` in a task file, or reset the stored task; if the same data has moved to this "
               "server, run reload with '*.*'"});
}

void wait_for_task(task_connections& connections, std::optional<std::chrono::duration<double>> timeout) {
  const auto start_time = clock::now();
  catch_up_waiter waiter(connections);
  std::ignore = connections.get_store().find();  // the first connection to the target is not retried
  for (std::string logged_reason = catching_up_reason; true;) {
    std::string wait_reason;
    try {
      wait_reason = waiter.get_wait_reason();
      if (wait_reason.empty()) return connections.get_store().flush();
    } catch (const transient_error& error) {
      wait_reason = error.what();
      connections.disconnect();
    }
    const auto wait_duration = clock::now() - start_time;
    if (timeout && wait_duration >= *timeout)
      throw user_error(
          fmt::format("timed out after {:g} s: {}", timeout->count(), describe_timeout(connections, wait_reason)));
    if (wait_duration > wait_log_delay && std::exchange(logged_reason, wait_reason) != wait_reason)
      spdlog::info("waiting: {}", wait_reason);
    sleep_for(std::clamp<clock::duration>(wait_duration / 20, 3ms, 100ms), connections.stop);
  }
}

}  // namespace penstock
