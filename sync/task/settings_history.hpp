#pragma once

#include <span>

#include "sync/runtime/task_connections.hpp"

// Relates a task file to the current and the earlier settings of the stored task.
namespace penstock {

inline state::task_settings get_settings(const task_spec& spec) { return {spec.definition, spec.tuning}; }

// The settings that the task has once its modification in progress, if any, has succeeded.
state::task_settings read_desired_settings(state::task_store& store, const state::task_record& record);

// Whether `settings` were stored earlier and have been replaced, or were canceled or stopped. An earlier definition
// counts with any tuning. That of a failed last modification does not count, so that a restart retries it.
// `history` is ordered oldest first.
bool is_superseded(const state::task_settings& settings, const state::task_record& record,
                   std::span<const state::modification> history);

// Whether that holds for `connections.spec`.
bool has_superseded_settings(task_connections& connections, const state::task_record& record);

// If so, replaces the settings in `connections.spec` by the stored ones, and logs a warning.
void replace_superseded_settings(task_connections& connections, const state::task_record& record);

// For settings that are replaced without a modification record. Keeps the latest ten.
void add_superseded_settings(state::task_record& record, state::task_settings settings);

}  // namespace penstock
