#pragma once

#include <string>

#include "schema/rules/definition.hpp"

namespace penstock {

// Converts a CSV object list to `include` and `objects` settings. Logs a warning for each ignored column. Throws
// usage_error that lists each invalid line.
task_definition read_object_list(std::string_view csv, const std::string& path);

}  // namespace penstock
