#pragma once

#include <string>

#include "connectors/state/records.hpp"
#include "schema/errors.hpp"

// The only code that writes `outcome`, `paused`, `runner_paused`, `cutover_requested` and the error of a task_record.
// Each transition is pure; callers apply it inside task_store::update.
//
//   failed <-- record_failure --- open --- begin_finalization --> finalizing -- complete --> completed
//          ----- begin_run ----->      <------------------- reopen (never after a cutover) -----'
namespace penstock::lifecycle {

// Whether finalization has begun or ended.
bool has_ended(const state::task_record& record);
bool is_cut_over(const state::task_record& record);

// Each throws precondition_error, with the command to run next.
void require_open(const state::task_record& record, const std::string& task_name);
void require_not_paused(const state::task_record& record);
void require_not_cut_over(const state::task_record& record);

// Throws as require_open does. A change of `paused` withdraws the runner's acknowledgment.
void set_paused(state::task_record& record, const std::string& task_name, bool is_paused);

// The runner has stopped writing. Has no effect if the task was resumed meanwhile.
void acknowledge_pause(state::task_record& record);

// Makes the active runner and its standbys exit.
void request_cutover(state::task_record& record);

// A runner has acquired the task lock: clears a failure, and the request of an abandoned cutover.
// Has no effect on a task that has ended.
void begin_run(state::task_record& record, bool is_cutover);

// All pipelines have started: clears the error that was being retried.
void record_start(state::task_record& record, bool is_started_paused);

// Stores a transient error of an open task.
void record_retry(state::task_record& record, const error_info& error);

// Stores `error`, and fails an open task. A task in finalization stays there, so that its command can be repeated.
void record_failure(state::task_record& record, const error_info& error);

void begin_finalization(state::task_record& record, bool is_cutover);
void complete(state::task_record& record);

// Opens a task that `migrate` completed, and requests a reload of all tables from the source's current state.
// Throws as require_not_cut_over does.
void reopen(state::task_record& record);

}  // namespace penstock::lifecycle
