#pragma once

#include <string>

#include "sync/task/task_service.hpp"

// The results of commands: as text in text_reports.cpp, and as JSON in json_reports.cpp.
namespace penstock {

using modification_list = std::vector<state::modification>;

std::string format_text(const check_report& report);
std::string format_text(const task_plan& plan);
std::string format_text(const task_status& status);
std::string format_text(const std::vector<task_status>& tasks);
std::string format_text(const verify_result& result);
std::string format_text(const completion_report& report);
std::string format_text(const modification_list& history);
std::string format_text(const state::modification& modification);

// The keys are part of the released interface.
std::string format_json(const check_report& report);
std::string format_json(const task_plan& plan);
std::string format_json(const task_status& status);
std::string format_json(const std::vector<task_status>& tasks);
std::string format_json(const verify_result& result);
std::string format_json(const completion_report& report);
std::string format_json(const modification_list& history);
std::string format_json(const state::modification& modification);

boost::json::object to_json_object(const task_status& status);
// Without the old and new settings.
boost::json::object to_json_object(const state::modification& modification);

// Serializes as valid UTF-8.
std::string serialize_json(const boost::json::value& document);

// Lists only the objects that are added, changed or removed, and what needs confirmation.
std::string format_changes(const task_plan& plan);

// "settings", or a comma-separated list of "add", "change" and "remove".
std::string get_modification_type(const state::modification& modification);
std::vector<std::string> list_modified_objects(const state::modification& modification);

template <class report>
void print_report(const report& result, bool is_json) {
  fmt::print("{}", is_json ? format_json(result) + '\n' : format_text(result));
}

}  // namespace penstock
