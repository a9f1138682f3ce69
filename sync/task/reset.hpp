#pragma once

#include "sync/runtime/task_connections.hpp"

namespace penstock {

// Deletes the task's state, and restores the foreign keys and triggers of pre-existing tables. `drops_objects` also
// drops the tables, views and schemas that penstock created. Returns the number of dropped tables. Idempotent.
// Throws precondition_error if a runner holds the task's lock, or a user's object depends on one to be dropped.
std::size_t reset_task(task_connections& connections, bool drops_objects);

// Throws confirmation_required_error if dropping the task's objects would drop a protected table. Read-only.
void require_no_protected_tables(task_connections& connections);

}  // namespace penstock
