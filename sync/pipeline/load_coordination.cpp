// The members of catalog_coordinator that start, resume and complete loads.
#include <algorithm>

#include <boost/scope/scope_exit.hpp>
#include <spdlog/spdlog.h>

#include "schema/catalog/ddl_planner.hpp"
#include "schema/catalog/dependency_graph.hpp"
#include "schema/catalog/load_planner.hpp"
#include "sync/pipeline/binlog_processor.hpp"
#include "sync/pipeline/catalog_coordinator.hpp"
#include "sync/runtime/failpoint.hpp"

namespace penstock {
namespace {

using std::chrono::steady_clock;

// A load that has run this long after a failure no longer counts as blocked.
constexpr std::chrono::seconds recovery_period{15};
constexpr int max_load_starts = 100;
// Each table takes several locks on the target, and a transaction gets only a few thousand.
constexpr std::size_t created_tables_per_transaction = 100;
constexpr std::size_t completed_loads_per_transaction = 200;

}  // namespace

void catalog_coordinator::advance_loads() {
  has_new_edit_ = false;
  is_source_event_ = false;
  const boost::scope::scope_exit restore_flag([this] { is_source_event_ = true; });
  const load_events events = parts_.scheduler.take_events(completed_loads_per_transaction);
  for (const auto& copied : events.copied) {
    for (const object_id id : copied->list_objects()) {
      // A load that was stopped and resumed reports this again.
      if (editor_.at(id).state == table_state::loading) editor_.apply_event(id, table_event::copy_completed);
    }
  }
  complete_loads(events.finished);
  for (const load_id interrupted : events.interrupted) parts_.scheduler.stop_load(interrupted);
  if (std::exchange(has_stopped_loads_, false) || !events.interrupted.empty() || has_due_retries()) resume_loads();
  if (deferrals_.has_work()) {
    edit_catalog([&](table_planner&) { deferrals_.advance_deferrals(); }, rejection_policy::defer);
    deferrals_.launch_attempts();
  }
  read_missing_definitions();
  start_loads();
  next_high_watermark_ = definitions_.get_next_high_watermark(parts_.processor.get_coordinate());
  handle_load_failures();
}

bool catalog_coordinator::has_due_retries() {
  const auto is_due = [](const failed_load& failed) { return steady_clock::now() >= failed.due_time; };
  return deferrals_.has_work() || std::ranges::any_of(failed_loads_ | std::views::values, is_due);
}

void catalog_coordinator::complete_loads(const std::vector<std::shared_ptr<load>>& finished) {
  if (finished.empty()) return;
  edit_catalog(
      [&](table_planner& tables) {
        const std::set<load_id> loads_with_backlog = state::list_loads_with_backlog(parts_.session.get_target());
        for (const auto& completed : finished) {
          parts_.queue.add_drift(completed->conflict_count);
          if (loads_with_backlog.contains(completed->lease.load))
            parts_.queue.add_drift(parts_.output.open_load_writer(parts_.session, *completed)->drain_backlog());
        }
        parts_.output.begin_catalog_edit();
        for (const auto& completed : finished) {
          const std::vector<object_id> ids = completed->list_objects();
          // Completing one load may alter a shared table, which cancels the others.
          if (editor_.at(ids[0]).load == completed->lease.load)
            plan_load_completion(tables, completed->lease.load, ids);
          for (const object_id id : ids) load_start_counts_.erase(id);
        }
        apply_planned_edit();
        failpoint("live-written");
      },
      rejection_policy::defer);
  failpoint("live-committed");
}

void catalog_coordinator::resume_loads() {
  std::set<load_id> stopped;
  for (const auto& [id, entry] : editor_.get_catalog().objects) {
    if (has_load(entry.state) && !parts_.scheduler.has_load(entry.load)) stopped.insert(entry.load);
  }
  std::vector<load_id> recovered;
  for (auto& [load, failed] : failed_loads_) {
    if (steady_clock::now() < failed.due_time) {
      if (!failed.is_resumed) stopped.erase(load);
    } else if (!stopped.contains(load)) {
      recovered.push_back(load);
    } else {
      failed.is_resumed = true;
      failed.due_time = steady_clock::now() + recovery_period;
    }
  }
  for (const load_id load : recovered) failed_loads_.erase(load);
  if (stopped.empty() && recovered.empty()) return;
  std::vector<state::load_record> records;
  edit_catalog([&](table_planner&) {
    postgres::session& state_session = parts_.session.get_target();
    records = state::renew_leases(state_session, stopped);
    for (const load_id load : recovered) state::clear_load_error(state_session, load);
    for (state::load_record& record : records) {
      const auto interrupted = find_interrupted_snapshots(record, *editor_.get_routes(), editor_.get_catalog());
      for (state::load_member& member : record.members) {
        if (!interrupted.contains(member.object) || member.step == state::load_step::waiting) continue;
        const table_plan& plan = *editor_.get_routes()->at(member.object).plan;
        operation::delete_rows copied_rows{plan.table.name};
        if (member.is_staged) copied_rows.table = state::get_staging_table_name(record.lease.load, member.object);
        if (!member.is_staged && plan.is_shared) copied_rows.filter = {plan.table.shard_column, plan.shard};
        parts_.output.apply_operations({{target_operation(copied_rows)}});
        state::restart_table_load(state_session, parts_.task.spec.name, record.lease.load, member.object);
        parts_.session.get_store().delete_substituted_values(editor_.at(member.object));
        member = {.object = member.object, .is_staged = member.is_staged, .rows_expected = member.rows_expected};
      }
    }
  });
  std::erase_if(records,
                [&](const auto& record) { return editor_.at(record.members[0].object).load != record.lease.load; });
  parts_.scheduler.start_loads(std::move(records), editor_.get_routes(), editor_.get_catalog());
}

void catalog_coordinator::read_missing_definitions() {
  std::vector<source_name> names = definitions_.list_missing_definitions();
  if (names.empty()) return;
  const task_context& task = parts_.task;
  const auto is_known = [&](const source_name& name) { return !task.follows_binlog || editor_.find(name) != nullptr; };
  const definition_map definitions =
      read_definitions_with_parents(parts_.source, std::move(names), task.source.sql_dialect, is_known);
  definitions_.add_definitions(
      definitions, task.follows_binlog ? mysql::read_binlog_end(parts_.source, task.source) : binlog_coordinate{});
}

void catalog_coordinator::count_load_start(object_id id) {
  const source_table_entry& entry = editor_.at(id);
  if (entry.was_streaming && entry.is_user_table()) ++parts_.task.metrics.reloads;
  if (++load_start_counts_[id] <= max_load_starts) return;
  throw user_error(
      {.message = fmt::format("the load of {} has restarted {} times", entry.source.name.to_text(), max_load_starts),
       .hint = "find the causes in the log, and run the task again when they have ended"});
}

std::set<object_id> catalog_coordinator::prepare_tables(table_planner& tables, const std::set<object_id>& accepted) {
  std::map<table_id, std::vector<object_id>> sources_by_target;
  for (const object_id id : accepted) sources_by_target[editor_.at(id).table].push_back(id);
  std::set<object_id> loaded;
  std::size_t prepared_count = 0;
  for (const auto& [table, sources] : sources_by_target) {
    for (const object_id id : plan_load_start(tables, sources)) loaded.insert(id);
    if (++prepared_count % created_tables_per_transaction != 0) continue;
    apply_planned_edit();
    parts_.processor.commit_now();
    parts_.session.get_target().begin();
  }
  apply_planned_edit();
  // A table whose preparation was deferred stays pending, and is prepared again when that has ended.
  std::erase_if(loaded, [&](object_id id) {
    return find_deferral(editor_.get_record(), editor_.at(id).settings.target) != nullptr;
  });
  failpoint("tables-created");
  return loaded;
}

std::vector<state::load_record> catalog_coordinator::create_loads(const std::set<object_id>& loaded) {
  std::vector<source_name> names;
  for (const object_id id : loaded) names.push_back(editor_.at(id).source.name);
  auto sizes = mysql::read_sizes(parts_.source, names);
  const auto groups = group_loads(editor_, loaded);
  postgres::session& state_session = parts_.session.get_target();
  const auto leases = state::create_loads(state_session, parts_.task.spec.name, groups.size());
  std::vector<state::load_record> records;
  for (const auto& [lease, group] : std::views::zip(leases, groups)) {
    state::load_record& record = records.emplace_back(lease);
    for (const object_id id : group) {
      editor_.apply_event(id, table_event::load_started, "", lease.load);
      const source_table_entry& entry = editor_.at(id);
      record.members.push_back({.object = id,
                                .is_staged = !editor_.at(entry.table).is_initial_load,
                                .rows_expected = sizes[entry.source.name].rows});
      state::add_member(state_session, parts_.task.spec.name, lease.load, record.members.back());
      parts_.session.get_store().delete_substituted_values(entry);
    }
  }
  return records;
}

void catalog_coordinator::start_loads() {
  const binlog_coordinate position = parts_.processor.get_coordinate();
  if (!definitions_.has_ready_definitions(position)) return;
  const bool is_for_modification =
      !editor_.get_record().has_loaded_modified &&
      std::ranges::any_of(editor_.get_record().modified, [&](object_id id) {
        return editor_.get_catalog().objects.contains(id) && is_pending(editor_.at(id).state);
      });
  std::vector<state::load_record> records;
  try {
    edit_catalog([&](table_planner& tables) {
      const std::set<object_id> accepted = definitions_.accept_definitions(tables, position, parts_.hints);
      for (const object_id id : accepted) {
        if (parts_.task.follows_binlog) require_row_events(editor_.at(id));
        count_load_start(id);
      }
      records = create_loads(prepare_tables(tables, accepted));
      const auto is_preexisting = [&](object_id id) { return editor_.at(editor_.at(id).table).is_preexisting; };
      if (std::ranges::none_of(accepted, is_preexisting)) return;
      const routing_table& routes = *editor_.rebuild_routing();
      for (const object_id id : accepted | std::views::filter(is_preexisting)) {
        if (routes.at(id).accepts_changes()) plan_lookup_indexes(tables, *routes.at(id).plan);
      }
    });
  } catch (const user_error& error) {
    if (is_for_modification) throw modification_failure(error.info);
    throw;
  }
  failpoint("loads-requested");
  // The end of the edit may have canceled a load again.
  std::erase_if(records,
                [&](const auto& record) { return editor_.at(record.members[0].object).load != record.lease.load; });
  parts_.scheduler.start_loads(std::move(records), editor_.get_routes(), editor_.get_catalog());
}

void catalog_coordinator::handle_load_failures() {
  for (const load_failure& failure : parts_.scheduler.list_failures()) {
    if (failure.binlog_end > parts_.processor.get_coordinate()) {
      next_high_watermark_ = std::min(failure.binlog_end, next_high_watermark_.value_or(failure.binlog_end));
      continue;
    }
    const auto is_modified = [&](object_id id) {
      return !editor_.get_record().has_loaded_modified && editor_.get_record().modified.contains(id);
    };
    if (std::ranges::any_of(failure.objects, is_modified)) throw modification_failure(failure.error);
    if (!parts_.task.isolates_failures) throw user_error(failure.error);
    parts_.scheduler.stop_load(failure.load);
    failed_load& failed = failed_loads_[failure.load];
    failed.is_resumed = false;
    failed.due_time = steady_clock::now() + get_retry_delay(failure.duration);
    edit_catalog([&](table_planner&) {
      if (std::exchange(failed.logged_error, failure.error.message) != failure.error.message) {
        spdlog::error("{}", failure.error.to_text());
        parts_.append_event("error", editor_.at(failure.objects.at(0)).source.name.to_text(), failure.error);
      }
      state::save_load_error(parts_.session.get_target(), failure.load, failure.error, true, failure.duration);
      limit_backlog(editor_, parts_.session.get_target(), failure.load, failure.objects, failure.error);
    });
  }
}

}  // namespace penstock
