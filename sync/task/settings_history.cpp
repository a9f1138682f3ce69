#include "sync/task/settings_history.hpp"

#include <spdlog/spdlog.h>

namespace penstock {
namespace {

using state::task_settings;

task_settings get_desired_settings(const state::task_record& record, const state::modification* last) {
  return {last != nullptr && last->is_in_progress() ? last->after : record.definition, record.tuning};
}

}  // namespace

task_settings read_desired_settings(state::task_store& store, const state::task_record& record) {
  const auto last = store.read_last_modification();
  return get_desired_settings(record, last ? &*last : nullptr);
}

bool is_superseded(const task_settings& settings, const state::task_record& record,
                   std::span<const state::modification> history) {
  const state::modification* last = history.empty() ? nullptr : &history.back();
  const task_settings desired = get_desired_settings(record, last);
  if (settings == desired || settings.definition.source_database != desired.definition.source_database) return false;
  if (last != nullptr && last->status == state::modification_status::failed && last->after == settings.definition)
    return false;
  const bool has_desired_definition = settings.definition == desired.definition;
  const auto matches = [&](const task_definition& definition, const task_tuning& tuning) {
    return definition == settings.definition && (!has_desired_definition || tuning == settings.tuning);
  };
  return std::ranges::any_of(record.superseded_settings,
                             [&](const task_settings& old) { return matches(old.definition, old.tuning); }) ||
         std::ranges::any_of(history, [&](const state::modification& modification) {
           return matches(modification.before, modification.tuning_before) ||
                  matches(modification.after, modification.tuning_after);
         });
}

bool has_superseded_settings(task_connections& connections, const state::task_record& record) {
  const task_settings settings = get_settings(connections.spec);
  return settings != read_desired_settings(connections.get_store(), record) &&
         is_superseded(settings, record, connections.get_store().read_modifications());
}

void replace_superseded_settings(task_connections& connections, const state::task_record& record) {
  if (!has_superseded_settings(connections, record)) return;
  spdlog::warn(
      "the task file equals an earlier definition of task {}, so the stored definition is used instead; update the "
      "file (history lists the changes), or run apply to revert the task to it",
      connections.spec.name);
  task_settings desired = read_desired_settings(connections.get_store(), record);
  connections.spec.definition = std::move(desired.definition);
  connections.spec.tuning = desired.tuning;
}

void add_superseded_settings(state::task_record& record, task_settings settings) {
  constexpr std::size_t max_count = 10;  // the runner parses the record at every poll
  std::erase(record.superseded_settings, settings);
  record.superseded_settings.push_back(std::move(settings));
  if (record.superseded_settings.size() > max_count)
    record.superseded_settings.erase(record.superseded_settings.begin());
}

}  // namespace penstock
