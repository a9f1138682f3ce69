#pragma once

#include <string>

#include "sync/task/task_status.hpp"

namespace penstock {

// Returns the Prometheus text exposition format. `status` is null while the target is unreachable.
std::string format_metrics(const std::string& task, const task_metrics& metrics, const task_status* status,
                           double lag_seconds);

}  // namespace penstock
