#include "sync/task/cutover.hpp"

#include "connectors/mysql/binlog/dump.hpp"
#include "connectors/mysql/binlog/row_decoder.hpp"
#include "connectors/mysql/binlog/transaction_reader.hpp"
#include "connectors/mysql/charsets.hpp"
#include "schema/catalog/ddl_planner.hpp"
#include "schema/overloaded.hpp"
#include "sync/capture/reach_analyzer.hpp"
#include "sync/capture/statement_reader.hpp"
#include "sync/runtime/error_group.hpp"
#include "sync/task/task_lifecycle.hpp"
#include "sync/task/task_status.hpp"
#include "sync/task/task_supervisor.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr auto write_detection_period = 1s;
constexpr std::size_t max_reported_tables = 5;

// Scans the binlog for writes to the task's tables and to the tables that cascade into them.
class source_write_detector {
 public:
  source_write_detector(task_connections& connections, const state::task_record& record)
      : connections_(connections),
        dialect_(connections.get_server_info().sql_dialect),
        rules_(record.definition, dialect_.folds_table_names),
        reader_({mysql::read_binlog_end_with_gtids(connections.get_source(), connections.get_server_info())},
                dialect_.is_mariadb),
        charsets_(mysql::create_charset_source(connections.get_source())),
        analyzer_(
            connections.spec.source, connections.get_server_info(), charsets_, [](const source_name&) { return false; },
            connections.stop) {
    for (const std::string& database : record.databases) {
      for (const auto& [id, table] :
           connections.load_pipeline(database).value_or(state::stored_pipeline{}).tables.objects) {
        tracked_tables_.insert(dialect_.normalize_name(table.source.name));
        has_myisam_tables_ = has_myisam_tables_ || table.source.engine == "myisam";
      }
    }
  }

  // Throws precondition_error with `hint` if there has been such a write since construction.
  void require_no_writes(const std::string& hint) {
    const overloaded handle_event{
        [&](const mysql::event::table_map& map) { add_table(mysql::get_table_name(map)); },
        [&](const mysql::event::query& query) { add_statement(query); },
        [&](const mysql::event::statement_format_write&) { add_unknown_tables(); },
        [](const auto&) {},
    };
    mysql::scan_binlog(connections_.spec.source, reader_, connections_.read_binlog_end(), connections_.stop,
                       [&](const auto&, const mysql::transaction_event& event) {
                         std::visit(handle_event, event);
                         return written_tables_.size() < max_reported_tables;
                       });
    if (written_tables_.empty()) return;
    throw precondition_error(
        {.message = "the source is still writing to " + join(written_tables_, ", "), .hint = hint});
  }

 private:
  void add_table(const source_name& name) {
    if (rules_.selects(name) || tracked_tables_.contains(dialect_.normalize_name(name)))
      written_tables_.insert(name.to_text());
  }

  void add_unknown_tables() { written_tables_.emplace("unknown tables (a statement-based event)"); }

  void add_statement(const mysql::event::query& query) {
    const source_statement text = read_statement(query, connections_.get_server_info(), charsets_);
    const ddl_statement statement = classify_statement(text.logged, text.sql_dialect);
    const statement_reach reach = analyzer_.analyze_statement(text, statement, reader_.get_position());
    if (reach.unknown_cause) {
      written_tables_.insert("unknown tables (a statement-based event: " + reach.unknown_cause->to_text() + ')');
    } else if (reach.may_write_myisam_tables && has_myisam_tables_) {
      add_unknown_tables();
    }
    for (const auto& [name, kinds] : reach.tables) add_table(name);
    for (const source_name& name : list_affected_tables(statement)) add_table(name);
  }

  task_connections& connections_;
  dialect dialect_;
  selection rules_;
  mysql::transaction_reader reader_;
  charset_source charsets_;
  reach_analyzer analyzer_;
  bool has_myisam_tables_ = false;
  std::set<source_name> tracked_tables_;
  std::set<std::string> written_tables_;
};

void require_no_prepared_xa(task_connections& connections) {
  if (connections.load_pipeline(connections.get_state_database()).value().resume.details.prepared.empty()) return;
  throw precondition_error({.message = "the source has prepared XA transactions",
                            .hint = "commit or roll back those that XA RECOVER lists, then run cutover again"});
}

}  // namespace

void end_replication(task_connections& connections, task_metrics& metrics, bool is_forced) {
  const state::task_record record = connections.read_task_record();
  if (record.outcome == state::task_outcome::finalizing) return;
  lifecycle::require_open(record, connections.spec.name);
  if (!has_started(connections, record))
    throw precondition_error({.message = "the task has not started", .hint = "run sync first, or migrate"});
  lifecycle::require_not_paused(record);
  check_same_source(connections, record);
  const auto detection_deadline = std::chrono::steady_clock::now() + write_detection_period;
  source_write_detector detector(connections, record);
  const std::string stop_writes_hint = "stop the application's writes first, or pass --force and lose later writes";
  if (!is_forced) {
    sleep_for(detection_deadline - std::chrono::steady_clock::now(), connections.stop);
    detector.require_no_writes(stop_writes_hint);
  }
  // Let the runner catch up first: it may have lower latency to the servers than this process.
  if (connections.get_store().has_runner()) wait_for_task(connections, std::nullopt);
  if (!is_forced) detector.require_no_writes(stop_writes_hint);
  if (!is_forced && connections.get_store().has_runner()) require_no_prepared_xa(connections);
  run_task(connections,
           {.mode = run_mode::cutover,
            .before_finalization =
                [&] {
                  if (is_forced) return;
                  require_no_prepared_xa(connections);
                  detector.require_no_writes(
                      "replication has stopped and the target is not finalized; stop those writes, then run cutover or "
                      "sync again");
                }},
           metrics);
}

}  // namespace penstock
