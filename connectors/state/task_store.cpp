#include "connectors/state/task_store.hpp"

#include <algorithm>
#include <condition_variable>
#include <thread>

#include <boost/scope/scope_exit.hpp>
#include <re2/re2.h>
#include <soci/postgresql/soci-postgresql.h>
#include <soci/soci.h>

#include "connectors/postgres/connection.hpp"
#include "connectors/postgres/server_errors.hpp"
#include "connectors/postgres/session.hpp"
#include "connectors/socket_canceller.hpp"
#include "connectors/state/migrations.hpp"
#include "connectors/state/runner_lock.hpp"
#include "connectors/state/stored_format.hpp"
#include "schema/values/charset.hpp"

namespace penstock::state {
namespace {

constexpr int statement_timeout_seconds = 15;

std::uint64_t get_count(const soci::row& row, std::size_t column) {
  return static_cast<std::uint64_t>(row.get<long long>(column));
}

}  // namespace

struct task_store::connection {
  connection(const postgres::endpoint& server, const std::stop_token& stop)
      : sql(*soci::factory_postgresql(), server.build_connection_string()), canceller(PQsocket(get_handle()), stop) {
    postgres::apply_session_settings(get_handle(), postgres::commit_mode::server_default);
  }

  // SOCI does not export the backend's type information, which dynamic_cast needs.
  PGconn* get_handle() { return static_cast<soci::postgresql_session_backend&>(*sql.get_backend()).conn_; }

  // All state queries are short, so exceeding statement_timeout_seconds indicates an unresponsive server or network.
  void run_watchdog(const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    for (std::condition_variable_any timer;
         !timer.wait_for(lock, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); });) {
      if (is_busy && ++busy_seconds > statement_timeout_seconds) canceller.cancel_now();
    }
  }

  soci::session sql;
  socket_canceller canceller;
  std::atomic<bool> is_busy = false;
  std::atomic<int> busy_seconds = 0;
  std::jthread watchdog{[this](const std::stop_token& stop) { run_watchdog(stop); }};
};

task_store::task_store(const postgres::endpoint& server, std::string task, const std::stop_token& stop)
    : server_(server), task_(std::move(task)), stop_(stop) {
  with_state([] {});
}

task_store::~task_store() = default;

void task_store::with_state(const std::function<void()>& operation) {
  try {
    if (!connection_) {
      // SOCI changes a setting as it connects and reports no cause for a failure, so a plain connection goes first.
      postgres::open_connection(server_, stop_);
      connection_ = std::make_unique<connection>(server_, stop_);
    }
    connection_->busy_seconds = 0;
    connection_->is_busy = true;
    const boost::scope::scope_exit clear_busy_flag([&] { connection_->is_busy = false; });
    if (stored_format_version_ != format_version) {
      int table_count = 0;
      connection_->sql << "SELECT count(*) FROM pg_tables WHERE schemaname = '_penstock' AND tablename = 'format'",
          soci::into(table_count);
      if (table_count == 0) return;
      int version = 0;
      connection_->sql << "SELECT version FROM _penstock.format", soci::into(version);
      check_format_version(version);
      stored_format_version_ = version;
    }
    operation();
  } catch (const postgres::missing_database_error&) {
    return;
  } catch (const soci::soci_error& error) {
    stored_format_version_ = 0;
    const auto* server_error = dynamic_cast<const soci::postgresql_soci_error*>(&error);
    const std::string sqlstate = server_error == nullptr ? "" : std::string(trim(server_error->sqlstate()));
    const reportable_error cause(postgres::parse_error(error.get_error_message(), sqlstate));
    const std::string context = "cannot access the state of task " + task_;
    if (sqlstate == "42501") throw user_error(cause.add_context(context, "connect as the user that runs the task"));
    throw transient_error(cause.add_context(context));
  }
}

std::optional<task_record> task_store::find() {
  std::string text;
  with_state([&] {
    connection_->sql << "SELECT record FROM _penstock.tasks WHERE name = :task", soci::use(task_), soci::into(text);
  });
  return text.empty() ? std::nullopt : std::optional(from_json<task_record>(text));
}

void task_store::create(const task_record& record) {
  const std::string text = to_json(record);
  with_state([&] {
    connection_->sql << "INSERT INTO _penstock.tasks VALUES (:task, :record) ON CONFLICT DO NOTHING", soci::use(task_),
        soci::use(text);
  });
}

task_record task_store::update(const std::function<void(task_record&)>& modify_record) {
  std::optional<task_record> record;
  with_state([&] {
    soci::transaction transaction(connection_->sql);
    std::string text;
    connection_->sql << "SELECT record FROM _penstock.tasks WHERE name = :task FOR NO KEY UPDATE", soci::use(task_),
        soci::into(text);
    if (text.empty()) return;
    modify_record(record.emplace(from_json<task_record>(text)));
    record->error = charset().convert(record->error);
    if (const std::string updated_text = to_json(*record); updated_text != text) {
      connection_->sql << "UPDATE _penstock.tasks SET record = :record WHERE name = :task", soci::use(updated_text),
          soci::use(task_);
    }
    transaction.commit();
  });
  if (!record) throw precondition_error("the target has no task named " + task_ + "; start it with sync or migrate");
  return *record;
}

std::vector<modification> task_store::read_modifications() {
  std::vector<modification> records;
  with_state([&] {
    const soci::rowset<std::string> rows =
        (connection_->sql.prepare << "SELECT record FROM _penstock.modifications WHERE task = :task ORDER BY id",
         soci::use(task_));
    for (const std::string& text : rows) records.push_back(from_json<modification>(text));
  });
  return records;
}

std::optional<modification> task_store::read_last_modification() {
  std::string text;
  with_state([&] {
    connection_->sql << "SELECT record FROM _penstock.modifications WHERE task = :task ORDER BY id DESC LIMIT 1",
        soci::use(task_), soci::into(text);
  });
  return text.empty() ? std::nullopt : std::optional(from_json<modification>(text));
}

void task_store::save(const modification& record) {
  const std::string text = charset().convert(to_json(record));
  const auto id = static_cast<long long>(record.id);
  const long long last_expired_id = id - static_cast<long long>(max_modifications);
  with_state([&] {
    connection_->sql << "INSERT INTO _penstock.modifications VALUES (:task, :id, :record) "
                        "ON CONFLICT (task, id) DO UPDATE SET record = excluded.record",
        soci::use(task_), soci::use(id), soci::use(text);
    connection_->sql << "DELETE FROM _penstock.modifications WHERE task = :task AND id <= :oldest", soci::use(task_),
        soci::use(last_expired_id);
  });
}

void task_store::save_report(const std::string& kind, const std::string& body) {
  with_state([&] {
    connection_->sql << "INSERT INTO _penstock.reports (task, kind, body) SELECT name, :kind, :body FROM "
                        "_penstock.tasks WHERE name = :task "
                        "ON CONFLICT (task, kind) DO UPDATE SET body = excluded.body, made_at = now()",
        soci::use(kind), soci::use(body), soci::use(task_);
  });
}

std::optional<stored_report> task_store::read_report(const std::string& kind) {
  long long seconds = 0;
  std::string body;
  with_state([&] {
    connection_->sql << "SELECT CAST(extract(epoch FROM made_at) AS bigint), body FROM _penstock.reports WHERE task = "
                        ":task AND kind = :kind",
        soci::use(task_), soci::use(kind), soci::into(seconds), soci::into(body);
  });
  return body.empty() ? std::nullopt : std::optional(stored_report{seconds, body});
}

bool task_store::is_lock_holder_idle() {
  int holder_pid = 0;
  with_state([&] {
    connection_->sql << build_idle_lock_holder_query(task_, std::chrono::seconds(60)), soci::into(holder_pid);
  });
  return holder_pid != 0;
}

bool task_store::has_runner() {
  int holder_pid = 0;
  with_state([&] { connection_->sql << build_lock_holder_query(task_), soci::into(holder_pid); });
  return holder_pid != 0;
}

void task_store::acquire_retry_lock() {
  with_state([&] { connection_->sql << build_retry_lock_request(task_); });
}

bool task_store::has_retrying_runner() {
  int holder_pid = 0;
  with_state([&] { connection_->sql << build_retry_lock_holder_query(task_), soci::into(holder_pid); });
  return holder_pid != 0;
}

bool task_store::is_read_only() {
  std::string setting;
  with_state([&] { connection_->sql << "SELECT current_setting('transaction_read_only')", soci::into(setting); });
  return setting == "on";
}

std::string task_store::build_table_source(std::string_view table) const {
  static const std::map<std::string_view, std::string_view> version_2_columns{
      {"objects", "0 AS load, state = 'live' AS was_live, CAST(NULL AS timestamptz) AS stale_since"},
      {"loads",
       "false AS is_deferral, false AS is_blocked, CAST(NULL AS text) AS error, CAST(NULL AS text) AS redacted_error, "
       "now() AS attempted_at"},
      {"load_members", "0 AS rows_read"}};
  return stored_format_version_ >= 2
             ? fmt::format("_penstock.{}", table)
             : fmt::format("(SELECT *, {} FROM _penstock.{})", version_2_columns.at(table), table);
}

std::optional<pipeline_status> task_store::read_pipeline_status() {
  std::optional<pipeline_status> status;
  with_state([&] {
    soci::row row;
    connection_->sql << fmt::format(
        "SELECT file, file_offset, gtids, details, lag_seconds, "
        "CAST(extract(epoch FROM clock_timestamp() - updated_at) AS float8), drift, definition_number, last_reload, "
        "CAST(views_are_current AS integer), "
        "(SELECT count(*) FROM _penstock.objects o WHERE o.task = p.task AND state IN ('stale', 'loading')) + "
        "(SELECT count(*) FROM {} l WHERE l.task = p.task AND is_deferral) "
        "FROM _penstock.pipelines p JOIN _penstock.positions USING (task) WHERE task = :task",
        build_table_source("loads")),
        soci::use(task_), soci::into(row);
    if (!connection_->sql.got_data()) return;
    status = {.at = {row.get<std::string>(0), get_count(row, 1), gtid_set::parse(row.get<std::string>(2))},
              .server = from_json<stream_details>(row.get<std::string>(3)).server,
              .lag_seconds = row.get<double>(4),
              .idle_seconds = row.get<double>(5),
              .drift = get_count(row, 6),
              .definition_number = get_count(row, 7),
              .last_reload = get_count(row, 8),
              .non_streaming_table_count = get_count(row, 10),
              .views_are_current = row.get<int>(9) != 0};
  });
  return status;
}

std::vector<object_status> task_store::read_objects() {
  std::vector<object_status> objects;
  with_state([&] {
    const std::string query = fmt::format(
        "SELECT source, target, filter, "
        "CASE WHEN l.error IS NOT NULL THEN 'blocked' WHEN state = 'live' THEN state "
        "WHEN state = 'deferred' OR step IN ('copied', 'merged') THEN 'merging' ELSE coalesce(step, 'waiting') END, "
        "CAST(CASE WHEN step IS NULL THEN rows_copied WHEN step = 'copying' THEN greatest(copied, rows_read) "
        "ELSE coalesce(copied, 0) END AS bigint), coalesce(rows_expected, rows_copied), CAST(loads AS bigint), "
        "CAST(was_live AS integer), CAST(coalesce(extract(epoch FROM clock_timestamp() - stale_since), 0) AS float8), "
        "coalesce(l.error, ''), coalesce(l.redacted_error, '') "
        "FROM {} o LEFT JOIN (SELECT m.*, task FROM {} m JOIN _penstock.loads ON id = load) m "
        "ON m.task = o.task AND m.object = o.id "
        "LEFT JOIN (SELECT load, object, sum(row_count) copied FROM _penstock.ranges GROUP BY 1, 2) r "
        "ON r.load = m.load AND r.object = m.object LEFT JOIN {} l ON l.id = coalesce(m.load, o.load) "
        "WHERE o.task = :task AND state <> 'watched' AND NOT starts_with(target, '_penstock.') ORDER BY source",
        build_table_source("objects"), build_table_source("load_members"), build_table_source("loads"));
    const soci::rowset<soci::row> rows = (connection_->sql.prepare << query, soci::use(task_));
    for (const soci::row& row : rows) {
      objects.push_back({row.get<std::string>(0), row.get<std::string>(1), row.get<std::string>(2),
                         row.get<std::string>(3), get_count(row, 4), get_count(row, 5), get_count(row, 6),
                         row.get<int>(7) != 0, row.get<double>(8), row.get<std::string>(9), row.get<std::string>(10)});
    }
  });
  return objects;
}

std::optional<blocking_error> task_store::find_blocking_error() {
  blocking_error error;
  with_state([&] {
    connection_->sql << fmt::format(
        "SELECT error, CAST(extract(epoch FROM clock_timestamp() - attempted_at) AS float8) "
        "FROM {} l WHERE task = :task AND is_blocked ORDER BY attempted_at DESC LIMIT 1",
        build_table_source("loads")),
        soci::use(task_), soci::into(error.text), soci::into(error.attempt_age_seconds);
  });
  return error.text.empty() ? std::nullopt : std::optional(error);
}

std::vector<error_texts> task_store::read_unassigned_errors() {
  std::vector<error_texts> errors;
  with_state([&] {
    if (stored_format_version_ < 2) return;
    const soci::rowset<soci::row> rows =
        (connection_->sql.prepare
             << "SELECT error, redacted_error FROM _penstock.loads l WHERE task = :task AND is_deferral AND error IS "
                "NOT NULL "
                "AND NOT EXISTS (SELECT FROM _penstock.objects o WHERE o.task = l.task AND o.load = l.id) ORDER BY id",
         soci::use(task_));
    for (const soci::row& row : rows) errors.push_back({row.get<std::string>(0), row.get<std::string>(1)});
  });
  return errors;
}

void task_store::save_copy_progress(const std::vector<copy_progress>& tables) {
  if (tables.empty()) return;
  const std::string values = join(tables, ", ", [](const copy_progress& table) {
    return fmt::format("({}, {}, {})", std::to_underlying(table.load), std::to_underlying(table.object),
                       table.row_count);
  });
  with_state([&] {
    connection_->sql << fmt::format(
        "WITH progress AS (SELECT load, object, row_count FROM _penstock.load_members "
        "JOIN (VALUES {}) v (load, object, row_count) USING (load, object) "
        "WHERE rows_read <> row_count FOR NO KEY UPDATE OF load_members SKIP LOCKED) "
        "UPDATE _penstock.load_members m SET rows_read = row_count FROM progress p "
        "WHERE m.load = p.load AND m.object = p.object",
        values);
  });
}

void task_store::append_event(const task_event& event) {
  // SOCI binds named parameters.
  std::string statement = build_event_insert();
  RE2::GlobalReplace(&statement, R"(\$(\d))", R"(:p\1)");
  with_state([&] {
    if (stored_format_version_ < 2) return;
    connection_->sql << statement, soci::use(task_, "p1"), soci::use(event.kind, "p2"), soci::use(event.object, "p3"),
        soci::use(event.text, "p4"), soci::use(event.redacted_text, "p5");
  });
}

std::vector<task_event> task_store::read_events(std::size_t max_count) {
  std::vector<task_event> events;
  with_state([&] {
    if (stored_format_version_ < 2) return;
    const soci::rowset<soci::row> rows =
        (connection_->sql.prepare << fmt::format(
             "SELECT kind, object, text, redacted_text, CAST(extract(epoch FROM logged_at) * 1e6 AS bigint) "
             "FROM _penstock.events WHERE task = :task ORDER BY id DESC LIMIT {}",
             max_count),
         soci::use(task_));
    for (const soci::row& row : rows)
      events.push_back({row.get<std::string>(0), row.get<std::string>(1), row.get<std::string>(2),
                        row.get<std::string>(3), row.get<long long>(4)});
  });
  std::ranges::reverse(events);
  return events;
}

std::vector<std::string> task_store::list_task_names() {
  std::vector<std::string> names;
  with_state([&] {
    const soci::rowset<std::string> rows = connection_->sql.prepare << "SELECT name FROM _penstock.tasks ORDER BY name";
    for (const std::string& name : rows) names.push_back(name);
  });
  return names;
}

state_table_sizes task_store::read_table_sizes() {
  long long altered_value_count = 0;
  long long backlog_bytes = 0;
  with_state([&] {
    connection_->sql << "SELECT count(*) FROM _penstock.altered_values WHERE task = :task", soci::use(task_),
        soci::into(altered_value_count);
    connection_->sql << "SELECT coalesce(sum(length(changes)), 0) FROM _penstock.backlog JOIN _penstock.loads ON id = "
                        "load WHERE task = :task",
        soci::use(task_), soci::into(backlog_bytes);
  });
  return {static_cast<std::uint64_t>(altered_value_count), static_cast<std::uint64_t>(backlog_bytes)};
}

void task_store::flush() {
  with_state([&] {
    soci::transaction transaction(connection_->sql);
    connection_->sql << "SET LOCAL synchronous_commit = on";
    connection_->sql << "UPDATE _penstock.format SET version = version";
    transaction.commit();
  });
}

}  // namespace penstock::state
