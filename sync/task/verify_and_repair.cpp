#include "sync/task/verify_and_repair.hpp"

#include "sync/task/finalization.hpp"
#include "sync/task/task_commands.hpp"
#include "sync/task/task_lifecycle.hpp"
#include "sync/task/task_status.hpp"
#include "sync/task/task_supervisor.hpp"
#include "sync/verify/verify.hpp"

namespace penstock {
namespace {

// A completed task has no binlog position to resume from, so every table is reloaded.
void repeat_migration(task_connections& connections) {
  task_metrics metrics;
  suspend_target_constraints(connections);
  connections.get_store().update(lifecycle::reopen);
  run_task(connections, {.mode = run_mode::migrate}, metrics);
  finalize_task(connections, [] {});
}

void reload_tables(task_connections& connections, const state::task_record& record,
                   const std::set<std::string>& table_names) {
  std::vector<std::string> patterns;
  for (const std::string& database : record.databases) {
    for (const auto stored = connections.load_pipeline(database);
         const auto& [id, entry] : stored.value().tables.objects) {
      const source_name& name = entry.source.name;
      if (table_names.contains(name.to_text()))
        patterns.push_back(escape_pattern(name.database) + '.' + escape_pattern(name.table));
    }
  }
  if (!patterns.empty()) request_reload(connections, patterns);
  task_metrics metrics;
  connections.get_store().has_runner() ? wait_for_task(connections, std::nullopt)
                                       : run_task(connections, {.mode = run_mode::catch_up}, metrics);
}

}  // namespace

verification verify_task(task_connections& connections) {
  const state::task_record record = connections.read_task_record();
  check_same_source(connections, record);
  const bool is_streaming =
      record.outcome == state::task_outcome::open && !record.paused && connections.get_store().has_runner();
  if (is_streaming) wait_for_task(connections, std::nullopt);
  return compare_task(connections, is_streaming);
}

verification repair_task(task_connections& connections, const verification& differences) {
  const state::task_record record = connections.read_task_record();
  std::set<std::string> table_names;
  for (const comparison& object : differences.objects) {
    if (object.result == comparison_result::different && !object.is_view)
      table_names.insert(object.sources.begin(), object.sources.end());
  }
  if (table_names.empty()) return differences;
  lifecycle::require_not_paused(record);
  lifecycle::require_not_cut_over(record);
  record.outcome == state::task_outcome::completed ? repeat_migration(connections)
                                                   : reload_tables(connections, record, table_names);
  verification result = verify_task(connections);
  result.repaired.assign(table_names.begin(), table_names.end());
  return result;
}

}  // namespace penstock
