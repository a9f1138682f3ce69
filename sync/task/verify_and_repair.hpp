#pragma once

#include "sync/runtime/task_connections.hpp"
#include "sync/verify/verification.hpp"

namespace penstock {

// Compares every table and view of the stored task. If a runner is replicating, first waits until it has caught up.
verification verify_task(task_connections& connections);

// Reloads the tables that differ in `differences`, which rewrites only the differing rows, and verifies again.
// Throws precondition_error if the task is paused or was cut over.
verification repair_task(task_connections& connections, const verification& differences);

}  // namespace penstock
