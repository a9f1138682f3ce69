#pragma once

#include <thread>

#include "sync/runtime/task_metrics.hpp"

namespace penstock {

// Shows the row count, rate and remaining time while tables are loading: as one redrawn line on a terminal, otherwise
// as log lines. Stops on destruction.
class progress_display {
 public:
  explicit progress_display(const task_metrics& metrics);

 private:
  std::jthread thread_;
};

}  // namespace penstock
