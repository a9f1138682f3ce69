#pragma once

#include "sync/destinations/postgres/finalizer.hpp"

namespace penstock {

// Protects the tables of a task whose outcome is `finishing`, finalizes its target, and completes the task. `on_ready`
// is called as soon as the application may use the target. Idempotent. Throws precondition_error for other outcomes.
finalization_report finalize_task(task_connections& connections, const std::function<void()>& on_ready);

// Lists the tables of an ended task in _penstock.protected_tables, unless that was done. Called at `reset` as well,
// for a task that format 1 ended or whose finalization was interrupted.
void protect_task_tables(task_connections& connections, const state::task_record& record);

}  // namespace penstock
