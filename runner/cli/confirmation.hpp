#pragma once

#include "runner/cli/commands.hpp"
#include "runner/output/terminal.hpp"
#include "sync/task/task_service.hpp"

namespace penstock {

// From --yes, with a prompt if standard input is a terminal.
inline confirmation get_confirmation(const invocation& call) {
  return {.is_given = call.has("yes"), .prompt = is_terminal(stdin) ? prompt_for_confirmation : nullptr};
}

}  // namespace penstock
