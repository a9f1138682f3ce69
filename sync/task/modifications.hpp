#pragma once

#include "sync/precheck/preview.hpp"

// A modification changes the definition of a stored task. Commands record it, and the runner executes it:
//
//   pending    Recorded only; can be canceled. On a paused task it stays pending if it needs a load.
//   modifying  The task record has the new definition. Each pipeline adopts it in one transaction.
//   running    Tables are being copied. A stop or a failed load stores the old definition as a new one with
//              `is_rollback`, which also drops what the modification created.
//   merging    All rows are copied, and backlogs are being replayed.
//
// Each step is one transaction on the records, and follows from the pipelines' state, so it is safe to crash anywhere.
namespace penstock {

// A runner may add objects to a failed task, and may not restore superseded settings.
enum class modification_origin : std::uint8_t { apply_command, runner_start };

// Whether the task file differs from the settings that the task has after its modification in progress.
bool differs_from_stored(task_connections& connections, const state::task_record& record);

// Throws precondition_error if the task's state forbids the change, or if it is stored for another source.
void check_modifiable(task_connections& connections, const state::task_record& record, const task_preview& preview,
                      modification_origin origin);

// Stores the settings of `connections.spec`, whose change_risks must have been confirmed. Returns nothing for a task
// that has not started, which needs no modification. Throws as check_modifiable does.
std::optional<state::modification> record_modification(task_connections& connections, const task_preview& preview,
                                                       modification_origin origin);

enum class modification_action : std::uint8_t { cancel, stop, retry };

// Without `id`, acts on the latest modification. Throws precondition_error unless its status allows `action`.
state::modification apply_modification_action(task_connections& connections, std::optional<std::uint64_t> id,
                                              modification_action action);

// The progress of the slowest pipeline toward the task's current definition.
enum class modification_progress : std::uint8_t { behind, copying, merging, reconciled };

// Moves the latest modification to its next status, given `progress` as of `polled_record`. Returns false if there is
// nothing to do, and true if the caller must read the record again.
bool advance_modification(state::task_store& store, const state::task_record& polled_record,
                          modification_progress progress);

// Fails and rolls back the modification that the runner is executing. Returns false if there is none.
bool fail_modification(state::task_store& store, const error_info& error);

}  // namespace penstock
