#include "sync/precheck/precheck.hpp"

#include "sync/precheck/capacity_checks.hpp"
#include "sync/precheck/server_checks.hpp"
#include "sync/precheck/table_checks.hpp"

namespace penstock {
namespace {

// Returns true if the task will read the binlog. Unless `is_needed`, a failure is reported as a warning.
bool check_binlog_use(task_connections& connections, bool is_needed, check_report& report) {
  if (!is_needed && (!connections.spec.definition.has(phase::copy) || connections.get_server_info().has_async_binlog()))
    return false;
  check_report binlog_report;
  check_binlog(connections, binlog_report);
  for (check_result& item : binlog_report.items) {
    if (is_needed) {
      if (item.result == check_status::fail) item.message += "; only migrate works without the binlog";
      report.items.push_back(item);
    } else if (item.result == check_status::fail) {
      report.add(
          item.item, check_status::warn,
          "the load uses one snapshot on one connection, and restarts after an interruption, because " + item.message);
    }
  }
  return !binlog_report.has_failed();
}

void require_deterministic_filters(task_connections& connections) {
  for (const object_entry& entry : connections.spec.definition.objects) {
    if (const auto time_function = entry.where ? check_filter(*entry.where) : std::nullopt) {
      const std::string literal = connections.get_source().query_value(fmt::format("SELECT QUOTE({})", *time_function));
      throw usage_error(
          fmt::format("the filter of {} uses {}, so its result changes over time without a binlog event; use the "
                      "constant {} instead",
                      entry.pattern, *time_function, literal));
    }
  }
}

}  // namespace

void precheck_result::require_pass() const {
  if (!report.has_failed()) return;
  std::vector<std::string> failures;
  for (const check_result& item : report.items) {
    if (item.result == check_status::fail) failures.push_back(item.item + ": " + item.message);
  }
  throw precondition_error(
      {.code = failure_code, .message = "the precheck failed on " + join(failures, "\n  and on ")});
}

precheck_result run_precheck(task_connections& connections, precheck_scope scope) {
  precheck_result result;
  check_report& report = result.report;
  check_source(connections, report);
  check_target(connections, report);
  // The remaining checks assume servers that penstock supports.
  if (report.has_failed()) return result;
  if (scope.needs_binlog) require_deterministic_filters(connections);
  result.follows_binlog = check_binlog_use(connections, scope.needs_binlog, report);
  if (!scope.checks_tables) return result;
  const std::string& database = connections.spec.definition.source_database;
  if (connections.spec.definition.include.empty() && !database.empty() && !connections.get_store().find()) {
    const auto is_source_database = [&](const auto& entry) {
      return connections.get_server_info().sql_dialect.normalize_name({entry.first, ""}) ==
             connections.get_server_info().sql_dialect.normalize_name({database, ""});
    };
    if (std::ranges::none_of(mysql::list_databases(connections.get_source()), is_source_database)) {
      report.add(
          "source database", check_status::fail,
          fmt::format("the source has no database {} that the user can access; check its spelling, or run: GRANT "
                      "SELECT ON {}.* TO {}",
                      database, quote_mysql_identifier(database),
                      mysql::read_current_account(connections.get_source())));
    }
  }
  try {
    const task_preview& preview = result.preview.emplace(preview_task(connections, result.follows_binlog));
    for (const auto& [name, planned] : preview.databases) {
      check_target_database(connections, name, planned.tables, report);
    }
    check_tables(connections, preview, result.follows_binlog, report);
    check_table_limits(preview, report);
    check_connection_limits(connections, preview, result.follows_binlog, report);
  } catch (const usage_error&) {
    throw;
  } catch (const user_error& error) {
    report.add("tables", check_status::fail, error.what());
    result.failure_code = error.info.code;
  }
  return result;
}

}  // namespace penstock
