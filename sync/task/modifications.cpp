#include "sync/task/modifications.hpp"

#include <spdlog/spdlog.h>

#include "connectors/postgres/introspection.hpp"
#include "connectors/state/migrations.hpp"
#include "connectors/state/stored_format.hpp"
#include "sync/runtime/failpoint.hpp"
#include "sync/task/change_risks.hpp"
#include "sync/task/settings_history.hpp"
#include "sync/task/task_lifecycle.hpp"
#include "sync/task/task_status.hpp"

namespace penstock {
namespace {

using state::task_record;
using enum state::modification_status;

void save_status(state::task_store& store, state::modification& modification, state::modification_status status,
                 const error_info& reason = {}) {
  modification.status = status;
  modification.reason = reason.to_text();
  modification.redacted_reason = reason.to_redacted_text();
  modification.updated_unix_seconds = get_unix_seconds();
  store.save(modification);
}

void set_definition(task_record& record, const task_definition& definition, bool is_rollback) {
  record.definition = definition;
  ++record.definition_number;
  record.is_rollback = is_rollback;
}

void require_immutable_settings_equal(const task_definition& stored, const task_definition& desired) {
  const auto require_equal = [](bool is_equal, std::string_view setting) {
    if (is_equal) return;
    throw precondition_error({.message = fmt::format("{} cannot change after the task has started", setting),
                              .hint = "restore the previous value, or reset the task"});
  };
  require_equal(stored.target_database == desired.target_database, "the target URL's database");
  require_equal(stored.shard_column == desired.shard_column, "shard_column");
  require_equal(stored.shard_prefix == desired.shard_prefix, "shard_prefix");
  require_equal(stored.phases == desired.phases, "phases");
  require_equal(stored.start == desired.start, "start");
}

void require_none_in_progress(const std::optional<state::modification>& last) {
  if (!last || !last->is_in_progress()) return;
  throw precondition_error(
      {.message = fmt::format("modification {} is still {}", last->id, state::to_text(last->status)),
       .hint = fmt::format("wait for it, or end it with history --{}", last->status == pending ? "cancel" : "stop")});
}

void require_additions_allowed(const task_record& record) {
  if (record.outcome != state::task_outcome::failed) return;
  throw precondition_error({.message = "the task has failed, so nothing can be added",
                            .row_data = record.error,
                            .hint = "fix that error first, or only remove or change objects"});
}

void require_status(const state::modification& modification, state::modification_status expected,
                    std::string_view action) {
  if (modification.status == expected) return;
  throw precondition_error(fmt::format("modification {} is {}, and only one that is {} can be {}", modification.id,
                                       state::to_text(modification.status), state::to_text(expected), action));
}

std::optional<state::modification_status> get_next_status(const state::modification& modification,
                                                          const task_record& record, modification_progress progress) {
  if (progress == modification_progress::behind) return std::nullopt;
  const state::modification_status status = modification.status;
  if (status == pending && !(record.paused && modification.needs_loads)) return modifying;
  if (status == modifying) return modification.needs_loads ? running : successful;
  if (status == running && progress >= modification_progress::merging) return merging;
  if (status == merging && progress == modification_progress::reconciled) return successful;
  return std::nullopt;
}

void create_task(task_connections& connections, const task_preview& preview) {
  const task_spec& spec = connections.spec;
  state::prepare_format(
      *postgres::connect_or_create(spec.target.with_database(connections.get_state_database()), connections.stop));
  connections.get_store().create({.source = spec.source.to_display_text(),
                                  .definition = spec.definition,
                                  .tuning = spec.tuning,
                                  .databases = preview.list_database_names(),
                                  .created_unix_seconds = get_unix_seconds()});
}

// For a task that has not started.
void replace_settings(task_record& record, const task_spec& spec, const task_preview& preview,
                      modification_origin origin) {
  const state::task_settings previous{record.definition, record.tuning};
  if (origin == modification_origin::apply_command && previous != get_settings(spec))
    add_superseded_settings(record, previous);
  record.source = spec.source.to_display_text();
  record.tuning = spec.tuning;
  record.databases.merge(preview.list_database_names());
  if (record.definition != spec.definition) set_definition(record, spec.definition, false);
}

state::modification build_modification(std::uint64_t id, const task_record& record, const task_spec& spec,
                                       const task_preview& preview) {
  state::modification modification{.id = id,
                                   .before = record.definition,
                                   .after = spec.definition,
                                   .tuning_before = record.tuning,
                                   .tuning_after = spec.tuning,
                                   .databases = preview.list_database_names(),
                                   .created_unix_seconds = get_unix_seconds()};
  if (modification.before == modification.after) return modification;
  for (const planned_object& object : preview.objects) {
    if (object.change == object_change::kept) continue;
    if (object.change == object_change::added) modification.added.push_back(object.source);
    if (object.change == object_change::changed) modification.changed.push_back(object.source);
    if (object.change == object_change::removed) modification.removed.push_back(object.source);
    modification.needs_loads = modification.needs_loads || object.is_loaded || object.change == object_change::added;
  }
  return modification;
}

}  // namespace

bool differs_from_stored(task_connections& connections, const task_record& record) {
  return get_settings(connections.spec) != read_desired_settings(connections.get_store(), record);
}

void check_modifiable(task_connections& connections, const task_record& record, const task_preview& preview,
                      modification_origin origin) {
  lifecycle::require_open(record, connections.spec.name);
  if (!has_started(connections, record)) return;
  check_same_source(connections, record);
  if (connections.spec.definition == read_desired_settings(connections.get_store(), record).definition) return;
  require_immutable_settings_equal(record.definition, connections.spec.definition);
  require_none_in_progress(connections.get_store().read_last_modification());
  if (origin == modification_origin::apply_command &&
      std::ranges::contains(preview.objects, object_change::added, &planned_object::change))
    require_additions_allowed(record);
}

std::optional<state::modification> record_modification(task_connections& connections, const task_preview& preview,
                                                       modification_origin origin) {
  state::task_store& store = connections.get_store();
  const task_spec& spec = connections.spec;
  if (!store.find()) create_task(connections, preview);
  std::optional<state::modification> modification;
  store.update([&](task_record& record) {
    if (origin == modification_origin::runner_start && has_superseded_settings(connections, record))
      throw transient_error("the stored task was modified during the precheck");
    check_modifiable(connections, record, preview, origin);
    unprotect_adopted_tables(connections, preview);
    if (!has_started(connections, record)) return replace_settings(record, spec, preview, origin);
    modification = store.read_last_modification();
    if (modification && modification->is_in_progress()) {
      // Only the tuning differs. It may change during a load, which is when limits matter most.
      if (record.tuning != spec.tuning) add_superseded_settings(record, {modification->after, record.tuning});
      modification->tuning_after = spec.tuning;
      store.save(*modification);
    } else {
      modification = build_modification(modification ? modification->id + 1 : 1, record, spec, preview);
      save_status(store, *modification, modification->before == modification->after ? successful : pending);
    }
    record.tuning = spec.tuning;
  });
  return modification;
}

state::modification apply_modification_action(task_connections& connections, std::optional<std::uint64_t> id,
                                              modification_action action) {
  state::task_store& store = connections.get_store();
  state::modification modification;
  store.update([&](task_record& record) {
    lifecycle::require_open(record, connections.spec.name);
    const std::vector<state::modification> history = store.read_modifications();
    const std::uint64_t last_id = history.empty() ? 0 : history.back().id;
    const auto found = std::ranges::find(history, id.value_or(last_id), &state::modification::id);
    if (found == history.end()) {
      throw precondition_error(
          {.message = fmt::format("the task has no modification{}", id ? fmt::format(" {}", *id) : ""),
           .hint = "history lists the modifications"});
    }
    modification = *found;
    switch (action) {
      case modification_action::cancel:
        require_status(modification, pending, "canceled");
        save_status(store, modification, canceled, {.message = "canceled by history --cancel"});
        break;
      case modification_action::stop:
        require_status(modification, running, "stopped");
        set_definition(record, modification.before, true);
        save_status(store, modification, terminated, {.message = "stopped by history --stop"});
        break;
      case modification_action::retry:
        require_status(modification, failed, "retried");
        if (modification.id != last_id) {
          throw precondition_error({.message = fmt::format("modification {} is not the latest", modification.id),
                                    .hint = "run apply instead"});
        }
        if (!modification.added.empty()) require_additions_allowed(record);
        save_status(store, modification, pending);
        break;
    }
  });
  return modification;
}

bool advance_modification(state::task_store& store, const task_record& polled_record, modification_progress progress) {
  auto modification = store.read_last_modification();
  if (!modification || !get_next_status(*modification, polled_record, progress)) return false;
  store.update([&](task_record& record) {
    if (record.definition_number != polled_record.definition_number) return;
    modification = store.read_last_modification();
    const auto status = get_next_status(*modification, record, progress);
    if (!status) return;
    if (status == modifying) {
      set_definition(record, modification->after, false);
      record.databases.insert(modification->databases.begin(), modification->databases.end());
    }
    save_status(store, *modification, *status);
    spdlog::info("modification {} is {}", modification->id, state::to_text(*status));
  });
  failpoint("modification-advanced");
  return true;
}

bool fail_modification(state::task_store& store, const error_info& error) {
  bool was_executing = false;
  store.update([&](task_record& record) {
    auto modification = store.read_last_modification();
    was_executing = modification && modification->is_in_progress() && modification->status != pending;
    if (!was_executing) return;
    set_definition(record, modification->before, true);
    save_status(store, *modification, failed, error);
    spdlog::error("modification {} has failed, and is rolled back: {}", modification->id, error.to_text());
  });
  return was_executing;
}

}  // namespace penstock
