#pragma once

#include <string>
#include <string_view>

namespace penstock {

// Directs the log to standard error. Throws usage_error for an unknown `level` or `format`.
void start_logs(const std::string& level, const std::string& format);

// Whether the log is text on a terminal, so that a progress line can be redrawn in place.
bool logs_are_interactive();

// Writes the error of a failed command to standard error, in the log format.
void report_error(std::string_view message);

}  // namespace penstock
