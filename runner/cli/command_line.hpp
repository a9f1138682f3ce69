#pragma once

#include <string>
#include <vector>

namespace penstock {

// Runs the command that the words name, reports any error, and returns the exit status.
int run_command_line(const std::vector<std::string>& arguments);

}  // namespace penstock
