#pragma once

#include <string>
#include <string_view>

#include "schema/rules/definition.hpp"

namespace penstock {

// The task file's name for each enumerator, in declaration order.
inline constexpr std::string_view dml_names = "insert update delete";
inline constexpr std::string_view ddl_names =
    "create_table alter_table rename_table truncate_table drop_table index view";
inline constexpr std::string_view phase_names = "schema copy incremental";
inline constexpr std::string_view collation_names = "unique binary";
inline constexpr std::string_view existing_rows_names = "stop replace keep";

// Returns the settings that differ from their defaults, as task file YAML.
std::string format_settings(const task_definition& task, const task_tuning& tuning);

// Returns a commented task file. Secrets in the URLs are replaced with variable references.
std::string format_task_template(const std::string& source, const std::string& target);

std::string_view get_task_json_schema();

}  // namespace penstock
