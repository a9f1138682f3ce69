#pragma once

#include "sync/runtime/task_connections.hpp"

namespace penstock {

// Catches up, stops the runner and marks the task `finishing`. Unless `is_forced`, throws precondition_error if the
// source writes to a selected table between the call and the end of the catch-up; the task can then be resumed.
void end_replication(task_connections& connections, task_metrics& metrics, bool is_forced);

}  // namespace penstock
