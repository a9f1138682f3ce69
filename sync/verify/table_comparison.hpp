#pragma once

#include "sync/runtime/task_connections.hpp"
#include "sync/verify/table_scan.hpp"
#include "sync/verify/verification.hpp"

namespace penstock {

// The connections and routes of one comparison worker.
struct comparison_context {
  task_context& task;
  task_connections connections;
  apply_session session;     // reads the source
  postgres::session target;  // reads the target concurrently
  std::shared_ptr<const routing_table> routes;
  bool is_streaming = false;  // a runner is applying the source's changes

  // Returns the current end of the binlog, once everything before it is visible on both the source and the target.
  position wait_for_replication();
};

// Finds the differing keys with a difference_sketch, then reads them again between two binlog positions, of which
// replication has passed the first. A difference is reported only if the binlog does not change its key in that range.
void compare_table(comparison_context& context, const table_scan& scan, bool ignores_extra_rows, comparison& result);

}  // namespace penstock
