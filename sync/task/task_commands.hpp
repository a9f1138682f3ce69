#pragma once

#include "sync/runtime/task_connections.hpp"

// Requests that are stored in the task record, for the active or the next runner. Each throws precondition_error if the
// task has ended.
namespace penstock {

// If `is_paused`, returns when the runner has acknowledged the pause, or there is no runner.
void set_paused(task_connections& connections, bool is_paused);

// Returns the names of the source tables that will be reloaded. Throws usage_error for a pattern that matches none.
std::vector<std::string> request_reload(task_connections& connections, const std::vector<std::string>& patterns);

}  // namespace penstock
