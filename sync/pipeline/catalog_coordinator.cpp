#include "sync/pipeline/catalog_coordinator.hpp"

#include <boost/scope/scope_exit.hpp>
#include <spdlog/spdlog.h>

#include "connectors/mysql/charsets.hpp"
#include "connectors/url_secrets.hpp"
#include "schema/catalog/column_planner.hpp"
#include "schema/catalog/ddl_planner.hpp"
#include "schema/catalog/dependency_graph.hpp"
#include "schema/catalog/key_tables.hpp"
#include "schema/catalog/load_planner.hpp"
#include "schema/catalog/selection_planner.hpp"
#include "sync/capture/statement_reader.hpp"
#include "sync/pipeline/binlog_processor.hpp"
#include "sync/runtime/failpoint.hpp"

namespace penstock {
namespace {

catalog_context create_catalog_context(const pipeline_components& parts) {
  const auto session_lock = parts.queue.acquire_session();
  catalog_context context{.database = parts.session.get_target().get_server().get_database(),
                          .task_name = parts.task.spec.name,
                          .server = parts.task.source.sql_dialect,
                          .features = parts.output.read_features(),
                          .charsets = mysql::create_charset_source(parts.source),
                          .follows_binlog = parts.task.follows_binlog,
                          .lookups = parts.output.create_lookups()};
  context.lookups.has_source_table = std::bind_front(has_source_table, std::ref(parts.source));
  context.lookups.stop_load = std::bind_front(&load_scheduler::stop_load, &parts.scheduler);
  return context;
}

void end_completed_modification(catalog_editor& editor) {
  const pipeline_record& record = editor.get_record();
  const auto is_loaded = [&](object_id id) {
    return !editor.get_catalog().objects.contains(id) || !editor.at(id).is_selected() ||
           editor.at(id).state == table_state::streaming;
  };
  if (!record.modified.empty() && !record.has_loaded_modified && std::ranges::all_of(record.modified, is_loaded))
    editor.update_record().has_loaded_modified = true;
}

std::optional<std::string> evaluate_constant(mysql::session& source, const std::string& sql) {
  try {
    return source.query("SELECT " + sql).at(0).cells.at(0);
  } catch (const mysql::server_error&) {
    return std::nullopt;
  }
}

}  // namespace

catalog_coordinator::catalog_coordinator(pipeline_components components, pipeline_startup startup,
                                         std::set<std::string> databases, bool is_paused)
    : parts_(components),
      databases_(std::move(databases)),
      editor_(create_catalog_context(parts_), std::move(startup.state.record), std::move(startup.state.tables)),
      is_paused_(is_paused) {
  edit_catalog([&](table_planner& tables) { plan_startup(tables, startup); }, rejection_policy::defer);
  failpoint("pipeline-opened");
}

void catalog_coordinator::plan_startup(table_planner& tables, const pipeline_startup& startup) {
  // drain_archive_backlog needs the routes of a load that this edit cancels.
  if (std::ranges::any_of(editor_.get_catalog().objects | std::views::values, [&](const source_table_entry& entry) {
        return has_load(entry.state) && is_archive(editor_, entry);
      }))
    editor_.rebuild_routing();
  // A pipeline that is forked from another has not been stored yet, nor have its unselected entries.
  pipeline_record& record = editor_.update_record();
  for (const auto& [id, entry] : editor_.get_catalog().objects) {
    if (!entry.is_selected()) editor_.update_metadata(id);
  }
  if (!record.other_databases) {
    record.other_databases = databases_;
    // Format 1 skipped every table that is named like a shadow table.
    std::vector<listed_object> listed = list_source_objects(editor_.get_rules());
    std::erase_if(listed, [&](const auto& object) { return !editor_.get_rules().find_shadowed_table(object.name); });
    if (!listed.empty()) discover_objects(editor_, listed);
  }
  switch (startup.kind) {
    case startup_kind::created: {
      const std::set<object_id> added = discover_objects(editor_, startup.source_schema->listing.objects);
      if (record.definition_number > 0) record.modified = added;
      break;
    }
    case startup_kind::resumed: break;
    case startup_kind::failed_over:
      for (const auto& [id, entry] : editor_.get_catalog().objects) {
        if (has_load(entry.state)) editor_.apply_event(id, table_event::invalidated, "the source server has changed");
      }
      break;
    case startup_kind::position_lost: plan_full_reload("the task resumes from the source's current state"); break;
  }
  tables.reconcile_shared_tables();
  apply_schema_hints(tables, parts_.hints);
  for (const rejected_batch& rejected : parts_.hints.rejected_batches) {
    for (const source_name& name :
         rejected.checkpoint == startup.state.resume.at.get_coordinate() ? rejected.tables : std::set<source_name>()) {
      const source_table_entry* owner = editor_.find(name);
      for (const source_table_entry* entry : {owner, owner != nullptr ? editor_.find_key_table(owner->id) : nullptr}) {
        if (entry != nullptr && entry->table != table_id::none)
          deferrals_.defer_relations({editor_.at(entry->table).model.name});
      }
      deferrals_.hold_until_after(rejected.checkpoint);
    }
  }
  if (startup.source_schema)
    definitions_.add_definitions(startup.source_schema->definitions, startup.definitions_position);
}

void catalog_coordinator::apply_planned_edit() {
  catalog_edit& edit = editor_.get_edit();
  for (const std::string& database : edit.required_databases) {
    if (!databases_.contains(database)) throw missing_pipeline_error(database);
  }
  postgres::session& state_session = parts_.session.get_target();
  for (const catalog_notice& notice : edit.notices) {
    spdlog::log(notice.is_warning ? spdlog::level::warn : spdlog::level::info, "{}", notice.text);
    if (notice.reloaded_table)
      parts_.append_event("reload", notice.reloaded_table->to_text(), {.message = notice.text});
  }
  for (const load_id load : edit.canceled_loads) {
    if (has_reloading_archives_) drain_archive_backlog(load);
    state::erase_load(state_session, load, false);
  }
  for (const load_id load : edit.completed_loads) state::erase_load(state_session, load, true);
  deferrals_.apply_operations(std::exchange(edit.operations, {}), rejection_policy_);
  redefined_sources_.merge(edit.redefined_sources);
  const catalog_edit applied = editor_.take_edit();
  parts_.session.get_store().save(applied);
  std::set<object_id> stale_tables;
  for (const source_table_entry* entry : applied.updated_sources) {
    if (!is_source_event_ || !entry->was_streaming || entry->state == table_state::streaming) continue;
    stale_tables.insert(entry->id);
  }
  parts_.session.get_store().mark_stale(stale_tables);
}

void catalog_coordinator::edit_catalog(const std::function<void(table_planner&)>& plan, rejection_policy policy) {
  rejection_policy_ = policy;
  parts_.processor.run_at_barrier([&] {
    parts_.session.get_target().begin();
    parts_.output.begin_catalog_edit();
    table_planner tables(editor_);
    plan(tables);
    apply_planned_edit();
    reconcile_deferrals(editor_);
    narrow_referencing_columns(tables, std::exchange(redefined_sources_, {}));
    reconcile_key_tables(tables);
    apply_planned_edit();
    reconcile_dependencies(editor_);
    if (!is_paused_ && !editor_.get_record().views_are_current) {
      const bool had_views = !editor_.get_record().views.empty();
      if (editor_.get_task().has(phase::schema))
        parts_.output.refresh_views(tables, parts_.source, [this] { apply_planned_edit(); });
      if (had_views && parts_.task.follows_binlog)
        views_position_ = mysql::read_binlog_end(parts_.source, parts_.task.source);
      editor_.update_record().views_are_current = true;
      apply_planned_edit();
      reconcile_dependencies(editor_);  // a view's name may have canceled a load
    }
    if (keep_archives_streaming(tables)) {
      reconcile_dependencies(editor_);
      keep_archives_streaming(tables);
      apply_planned_edit();
      reconcile_deferrals(editor_);
    }
    has_reloading_archives_ = std::ranges::any_of(
        editor_.get_catalog().objects | std::views::values,
        [&](const source_table_entry& entry) { return !entry.is_streaming() && is_archive(editor_, entry); });
    end_completed_modification(editor_);
    const auto routes = editor_.rebuild_routing();
    deferrals_.save_snapshots();
    apply_planned_edit();
    parts_.session.get_target().run({});
    return routes;
  });
  has_new_edit_ = true;
}

std::vector<listed_object> catalog_coordinator::list_source_objects(const selection& rules) {
  source_listing listing = read_source_objects(parts_.source, rules, editor_.context.server);
  editor_.update_record().database_collations.merge(listing.collations);
  return std::move(listing.objects);
}

void catalog_coordinator::plan_full_reload(const std::string& cause) {
  if (editor_.get_catalog().objects.size() > 1) spdlog::warn("every table will be reloaded: {}", cause);
  for (const auto& [id, entry] : editor_.get_catalog().objects) invalidate_definition(editor_, id, cause);
  discover_objects(editor_, list_source_objects(editor_.get_rules()));
}

void catalog_coordinator::reload_all_tables(const std::string& cause) {
  edit_catalog([&](table_planner&) { plan_full_reload(cause); });
}

// TRUNCATE of a MERGE table empties its base tables.
void catalog_coordinator::handle_merge_table_truncate(const source_name& name) {
  if (editor_.find(name) != nullptr) return;
  std::vector<reload_cause> causes;
  for (const auto& [id, entry] : editor_.get_catalog().objects) {
    if (entry.source.engine == "myisam") causes.push_back({id, "it may have been emptied through a MERGE table"});
  }
  if (!causes.empty() && is_merge_table(parts_.source, name)) handle_reload_causes(causes);
}

void catalog_coordinator::log_ddl(const std::vector<source_name>& names, const source_statement& statement) {
  const std::string sql = mask_secret_literals(statement.logged.sql);
  spdlog::info("replaying DDL at {}: {}", parts_.processor.format_position(), sql);
  parts_.append_event("ddl", names.empty() ? "" : names[0].to_text(), {.message = sql});
}

void catalog_coordinator::handle_statement(const mysql::event::query& query, const position& transaction_start) {
  const source_statement text = read_statement(query, parts_.task.source, editor_.context.charsets);
  const ddl_statement statement = classify_statement(text.logged, text.sql_dialect);
  const statement_reach reach = reach_analyzer_.analyze_statement(text, statement, transaction_start);
  if (reach.may_be_ddl) return handle_inexact_ddl(text, {});
  handle_statement_write(text, reach);
  if (std::holds_alternative<ddl::statement_format_write>(statement)) return;
  if (const auto* truncate = std::get_if<ddl::truncate_table>(&statement)) handle_merge_table_truncate(truncate->name);
  const auto* alter = std::get_if<ddl::alter_table>(&statement);
  const bool is_unparsed = alter != nullptr && !alter->is_parsed;
  if (!is_unparsed && !affects_tracked_tables(editor_, statement)) return;
  record_archive_ddl(text, statement);
  const std::vector<source_name> names = list_affected_tables(statement);
  // A statement that failed part way may have changed only some of its tables.
  if (is_unparsed || (query.failed && names.size() > 1)) return handle_inexact_ddl(text, names);
  const ddl_input input{text,
                        {text.sql_dialect, std::bind_front(evaluate_constant, std::ref(parts_.source))},
                        parts_.processor.get_coordinate() < views_position_};
  try {
    edit_catalog(
        [&](table_planner& tables) {
          log_ddl(names, text);
          plan_ddl(tables, input, statement);
        },
        rejection_policy::defer);
  } catch (const operation_error& error) {
    const std::string subject = names.empty() ? "a database" : names[0].to_text();
    const error_info details = error.add_context("cannot apply the DDL for " + subject,
                                                 "resolve this error on the target, or add the table to exclude");
    const source_table_entry* entry = names.empty() ? nullptr : editor_.find(names[0]);
    if (error.info.code == error_code::value_too_large && entry != nullptr)
      throw index_entry_too_large_error(details, entry->settings.target);
    throw user_error(details);
  }
  if (std::holds_alternative<ddl::change_views>(statement))
    views_position_ = mysql::read_binlog_end(parts_.source, parts_.task.source);
  ++parts_.task.metrics.statements_replayed;
  failpoint("ddl-replayed");
}

void catalog_coordinator::handle_reload_causes(const std::vector<reload_cause>& causes) {
  edit_catalog([&](table_planner&) {
    for (const reload_cause& reload : causes) {
      const source_table_entry& entry = editor_.at(reload.object);
      if (reload.has_ambiguous_key) editor_.update(entry.id).has_ambiguous_keys = true;
      if (reload.invalidates_definition) {
        // Reading the same definition again would not help.
        if (std::exchange(undecodable_definitions_[entry.id], entry.source) == entry.source) {
          throw user_error({.message = fmt::format("cannot decode the row events of {}: {}",
                                                   entry.source.name.to_text(), reload.cause),
                            .hint = "rebuild it on the source (ALTER TABLE ... FORCE), or add it to exclude"});
        }
        invalidate_definition(editor_, entry.id, reload.cause);
        continue;
      }
      for (const object_id id :
           entry.is_selected() ? std::set{entry.id} : editor_.get_routes()->get_descendants(entry.id)) {
        if (editor_.at(id).is_selected()) request_reload(editor_, id, reload.cause);
      }
    }
  });
}

void catalog_coordinator::plan_requested_reloads(const state::task_record& desired_state) {
  const std::uint64_t last_reload = std::exchange(editor_.update_record().last_reload, desired_state.last_reload);
  if (has_full_reload_request(desired_state, last_reload))
    discover_objects(editor_, list_source_objects(editor_.get_rules()));
  for (const state::reload_request& request : desired_state.reloads) {
    if (request.number <= last_reload) continue;
    for (const std::string& pattern : request.patterns) {
      const rule requested = rule::parse(pattern, editor_.context.server.folds_table_names);
      for (const auto& [id, entry] : editor_.get_catalog().objects) {
        if (!entry.is_selected() || !requested.matches(entry.source.name)) continue;
        request_reload(editor_, id, "a reload was requested");
        accept_archive_gap(editor_, id);
      }
    }
  }
}

void catalog_coordinator::reconcile_desired_state(const state::task_record& desired_state) {
  const pipeline_record& record = editor_.get_record();
  const bool has_new_definition = desired_state.definition_number != record.definition_number;
  if (!has_new_definition && desired_state.last_reload == record.last_reload) return;
  is_source_event_ = false;
  const boost::scope::scope_exit restore_flag([this] { is_source_event_ = true; });
  edit_catalog([&](table_planner& tables) {
    deferrals_.discard_abandoned(tables, [&] {
      if (has_new_definition) {
        const selection new_rules(desired_state.definition, editor_.context.server.folds_table_names);
        plan_selection(tables, desired_state.definition, desired_state.is_rollback, list_source_objects(new_rules));
        editor_.update_record().definition_number = desired_state.definition_number;
        apply_planned_edit();
        failpoint("definition-written");
      }
      plan_requested_reloads(desired_state);
    });
  });
  failpoint("orders-committed");
}

void catalog_coordinator::set_paused(bool is_paused) {
  if (std::exchange(is_paused_, is_paused) == is_paused) return;
  if (is_paused) {
    parts_.scheduler.stop_resumable_loads();
    deferrals_.stop_attempts();
    has_stopped_loads_ = true;
  }
  edit_catalog([](table_planner&) {});
}

}  // namespace penstock
