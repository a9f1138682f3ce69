#pragma once

#include "sync/precheck/precheck.hpp"

namespace penstock {

enum class run_mode : std::uint8_t {
  follow,    // runs until a stop or a cutover is requested
  catch_up,  // runs until `wait` would return
  migrate,   // as catch_up, and then begins finalization
  cutover,   // as migrate, after making other runners exit
};

// What a runner does if the settings of its task_spec differ from the stored ones.
enum class settings_policy : std::uint8_t {
  use_stored,
  require_equal,  // throws precondition_error
  modify,         // records a modification, unless the settings are superseded
};

struct run_options {
  run_mode mode = run_mode::follow;
  settings_policy settings = settings_policy::use_stored;
  bool is_confirmed = false;                  // allows deletions and change_risks
  std::function<void()> before_finalization;  // a precondition_error from it leaves the task open
};

// Runs the precheck, stores the task and runs it, retrying transient errors. Any other error is stored with the task
// and rethrown. Throws interrupted_error after a stop request.
void run_task(task_connections& connections, const run_options& options, task_metrics& metrics);

}  // namespace penstock
