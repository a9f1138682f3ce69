#pragma once

#include "sync/runtime/task_connections.hpp"
#include "sync/verify/verification.hpp"

namespace penstock {

// Compares every table and view of the stored task. `is_streaming`: a runner is applying changes, and has caught up.
verification compare_task(task_connections& connections, bool is_streaming);

}  // namespace penstock
