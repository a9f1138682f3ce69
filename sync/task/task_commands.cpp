#include "sync/task/task_commands.hpp"

#include "sync/runtime/error_group.hpp"
#include "sync/task/task_lifecycle.hpp"

namespace penstock {
namespace {

// A reload deletes the rows that the source table lacks, so it must be able to identify that table's rows.
void require_reloadable(const source_table_entry& entry, const target_table_entry& table, bool is_shared) {
  if (!entry.was_streaming || entry.settings.ignores_deletes() || table.can_identify_source_rows(is_shared)) return;
  throw precondition_error({.message = fmt::format("{} cannot be reloaded: {} also has other rows, and no shard column",
                                                   entry.source.name.to_text(), table.model.name.to_text()),
                            .hint = "reset the task to load it again"});
}

}  // namespace

void set_paused(task_connections& connections, bool is_paused) {
  state::task_record record = connections.get_store().update([&](state::task_record& locked_record) {
    lifecycle::set_paused(locked_record, connections.spec.name, is_paused);
  });
  while (record.paused && !record.runner_paused && connections.get_store().has_runner()) {
    sleep_for(std::chrono::milliseconds(10), connections.stop);
    record = connections.read_task_record();
  }
}

std::vector<std::string> request_reload(task_connections& connections, const std::vector<std::string>& patterns) {
  const state::task_record record = connections.read_task_record();
  const std::string& default_database = record.definition.source_database;
  state::reload_request request;
  std::vector<rule> rules;
  for (const std::string& pattern : patterns) {
    const bool is_unqualified = !pattern.contains('.') && !default_database.empty();
    request.patterns.push_back(is_unqualified ? escape_pattern(default_database) + '.' + pattern : pattern);
    rules.push_back(rule::parse(request.patterns.back(), connections.get_server_info().sql_dialect.folds_table_names));
  }
  std::set<std::string> table_names;
  std::set<std::string> matched_patterns{"*.*"};
  std::uint64_t last_started_reload = record.last_reload;
  for (const std::string& database : record.databases) {
    const auto pipeline = connections.load_pipeline(database).value_or(state::stored_pipeline{});
    last_started_reload = std::min(last_started_reload, pipeline.record.last_reload);
    const auto entries_by_table = pipeline.tables.get_source_entries();
    for (const auto& [id, entry] : pipeline.tables.objects) {
      for (const rule& pattern : rules) {
        if (!entry.is_selected() || !pattern.matches(entry.source.name)) continue;
        if (entry.table != table_id::none)
          require_reloadable(entry, pipeline.tables.tables.at(entry.table),
                             entries_by_table.at(entry.table).size() > 1);
        matched_patterns.insert(pattern.text);
        table_names.insert(entry.source.name.to_text());
      }
    }
  }
  for (const rule& pattern : rules) {
    if (matched_patterns.contains(pattern.text)) continue;
    throw usage_error(
        {.message = fmt::format("{} matches no table of the task", pattern.text), .hint = "status lists its tables"});
  }
  connections.get_store().update([&](state::task_record& locked_record) {
    lifecycle::require_open(locked_record, connections.spec.name);
    std::erase_if(locked_record.reloads,
                  [&](const state::reload_request& old) { return old.number <= last_started_reload; });
    request.number = ++locked_record.last_reload;
    locked_record.reloads.push_back(request);
  });
  return {table_names.begin(), table_names.end()};
}

}  // namespace penstock
