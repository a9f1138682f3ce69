#include "sync/pipeline/pipeline_startup.hpp"

#include <algorithm>

#include <spdlog/spdlog.h>

#include "schema/catalog/selection_planner.hpp"
#include "sync/capture/start_position.hpp"

namespace penstock {
namespace {

pipeline_startup create_pipeline(const task_context& task, apply_session& session, mysql::session& source,
                                 const state::task_record& desired_state, const startup_hints& hints) {
  const task_definition& definition = desired_state.definition;
  const selection rules(definition, task.source.sql_dialect.folds_table_names);
  const auto keep_alive = [&] { session.get_target().keep_alive(); };
  pipeline_startup startup{.kind = startup_kind::created,
                           .state = {.record = {.definition = definition,
                                                .definition_number = desired_state.definition_number,
                                                .last_reload = desired_state.last_reload,
                                                .other_databases = std::set<std::string>()}},
                           .source_schema = hints.source_schema};
  if (!startup.source_schema) {
    startup.source_schema = std::make_shared<source_schema_snapshot>(
        introspect_source(source, task.source, rules, task.follows_binlog, keep_alive));
  }
  const source_schema_snapshot& schema = *startup.source_schema;
  startup.state.record.database_collations = schema.listing.collations;
  if (hints.sibling) startup.state.tables = copy_name_history(hints.sibling->tables);
  if (definition.has(phase::copy) || !task.follows_binlog) {
    startup.state.resume = {.at = schema.start, .details = {.server = task.source.identity}};
    startup.definitions_position = schema.high_watermark;
  } else {
    startup.state.resume = locate_start(source, task.source, rules, schema.start, schema.high_watermark,
                                        session.get_stop_token(), keep_alive);
    startup.definitions_position = startup.state.resume.at.get_coordinate();
  }
  return startup;
}

// Without a copy phase, a table must start at the checkpoint: no load would make up for the changes after it. Returns
// whether a run has ended before it had started all its tables.
bool has_unstarted_tables(const state::stored_pipeline& stored) {
  return !stored.record.definition.has(phase::copy) &&
         std::ranges::any_of(stored.tables.objects | std::views::values, [&](const source_table_entry& entry) {
           return entry.is_user_table() && is_pending(entry.state) && !entry.was_streaming &&
                  (entry.definition_known || stored.tables.tables.empty());
         });
}

// Throws precondition_error if DDL since the checkpoint affects a selected table.
void read_definitions_at_checkpoint(const task_context& task, apply_session& session, mysql::session& source,
                                    pipeline_startup& startup) {
  const selection rules(startup.state.record.definition, task.source.sql_dialect.folds_table_names);
  const auto keep_alive = [&] { session.get_target().keep_alive(); };
  startup.source_schema =
      std::make_shared<source_schema_snapshot>(introspect_source(source, task.source, rules, true, keep_alive));
  require_no_ddl({source, task.source, session.get_stop_token(), keep_alive}, rules, startup.state.resume,
                 startup.source_schema->high_watermark);
  startup.definitions_position = startup.state.resume.at.get_coordinate();
}

// No table has gone to `database` up to the sibling's checkpoint, so a pipeline without tables is current there. It
// then replays the DDL or the modification that brings its first table, and knows that table's former names.
std::optional<state::stored_pipeline> fork_sibling(const std::optional<state::stored_pipeline>& sibling,
                                                   const std::string& database) {
  if (!sibling || !sibling->record.other_databases || sibling->record.other_databases->contains(database))
    return std::nullopt;
  const pipeline_record& record = sibling->record;
  return state::stored_pipeline{.record = {.definition = record.definition,
                                           .definition_number = record.definition_number,
                                           .last_reload = record.last_reload,
                                           .database_collations = record.database_collations,
                                           .other_databases = record.other_databases},
                                .resume = sibling->resume,
                                .tables = copy_name_history(sibling->tables)};
}

}  // namespace

pipeline_startup prepare_startup(const task_context& task, apply_session& session, mysql::session& source,
                                 const state::task_record& desired_state, const startup_hints& hints) {
  auto stored = session.get_store().load_with_key_tables();
  if (!stored && task.follows_binlog)
    stored = fork_sibling(hints.sibling, session.get_target().get_server().get_database());
  if (!stored) return create_pipeline(task, session, source, desired_state, hints);

  pipeline_startup startup{.state = std::move(*stored)};
  state::checkpoint& checkpoint = startup.state.resume;
  const bool skips_to_end =
      desired_state.lost_position && has_full_reload_request(desired_state, startup.state.record.last_reload);
  if (skips_to_end || !task.follows_binlog || checkpoint.at.file.empty()) {
    startup.kind = startup_kind::position_lost;
    checkpoint = {.at = task.follows_binlog ? mysql::read_binlog_end_with_gtids(source, task.source) : position{},
                  .details = {.server = task.source.identity}};
  } else if (const auto equivalent = check_resume(source, task.source, checkpoint, session.get_stop_token(),
                                                  [&] { session.get_target().keep_alive(); })) {
    spdlog::warn("the source is a different server, and has every applied transaction; resuming by GTID from {}",
                 equivalent->at.to_text());
    startup.kind = startup_kind::failed_over;
    checkpoint = *equivalent;
  }
  if (startup.kind != startup_kind::position_lost && has_unstarted_tables(startup.state))
    read_definitions_at_checkpoint(task, session, source, startup);
  return startup;
}

}  // namespace penstock
