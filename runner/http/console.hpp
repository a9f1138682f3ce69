#pragma once

#include <memory>

#include "runner/config/task_file.hpp"

namespace penstock {

// Serves the read-only page, /metrics and /healthz until destruction, if the task file sets `listen`.
// The constructor throws user_error if it cannot bind that address.
class console {
 public:
  console(const task_file& task, const task_metrics& metrics);
  console(const console&) = delete;
  console& operator=(const console&) = delete;
  ~console();

 private:
  class server;
  std::unique_ptr<server> server_;
};

}  // namespace penstock
