#pragma once

#include "sync/runtime/task_connections.hpp"

namespace penstock {

struct finalization_report {
  std::vector<std::string> not_migrated;  // each with its source text and the reason
  std::vector<std::string> not_valid;     // constraints that are enforced only for new rows
};

// Creates the constraints and triggers, sets the sequences, calls `on_ready`, and then builds large case-insensitive
// unique indexes and validates the constraints. Idempotent. Does not change the task's outcome.
finalization_report finalize_target(task_connections& connections, const std::function<void()>& on_ready);

// Drops the foreign keys and case-insensitive indexes of a finalized task, and disables its triggers. The next
// finalization restores them.
void suspend_target_constraints(task_connections& connections);

}  // namespace penstock
