#include <boost/json.hpp>
#include <re2/re2.h>

#include "connectors/state/stored_format.hpp"
#include "runner/config/task_text.hpp"
#include "runner/output/reports.hpp"
#include "runner/output/terminal.hpp"
#include "schema/values/charset.hpp"

namespace penstock {
namespace {

namespace json = boost::json;

json::object to_json_object(const planned_object& object) {
  static constexpr std::array change_names{"kept", "added", "changed", "removed"};
  return {{"source", object.source},       {"target", object.target},
          {"filter", object.filter},       {"change", change_names.at(std::to_underlying(object.change))},
          {"is_view", object.is_view},     {"is_merged", object.is_merged},
          {"is_loaded", object.is_loaded}, {"rows", object.rows},
          {"bytes", object.bytes},         {"deletes", object.deletes}};
}

json::object to_json_object(const object_report& object) {
  return {{"source", object.source},
          {"target", object.target},
          {"filter", object.filter},
          {"state", object.state},
          {"rows_copied", object.rows_copied},
          {"rows_expected", object.rows_expected},
          {"loads", object.loads},
          {"lag_seconds", json::value_from(object.lag_seconds)},
          {"error", json::value_from(object.error)}};
}

json::object to_json_object(const state::task_event& event) {
  return {{"time", format_time(event.unix_microseconds / std::micro::den)},
          {"kind", event.kind},
          {"object", event.object},
          {"text", event.text}};
}

}  // namespace

std::string serialize_json(const json::value& document) {
  // Boost.JSON writes 0.004 as 4E-3, which shell tools cannot compare. Inside a string, a quote is escaped.
  static const RE2 next_duration(R"re((?s)(.*?[{,]"(?:lag_)?seconds":)(-?[\d.]+E-?\d+))re", RE2::Latin1);
  const std::string serialized = charset().convert(json::serialize(document));
  std::string_view remaining = serialized;
  std::string text;
  std::string_view prefix;
  for (double seconds = 0; RE2::Consume(&remaining, next_duration, &prefix, &seconds);)
    text += fmt::format("{}{:.3f}", prefix, seconds);
  return text.append(remaining);
}

json::object to_json_object(const task_status& status) {
  json::array objects;
  for (const object_report& object : status.objects) objects.push_back(to_json_object(object));
  json::array events;
  for (const state::task_event& event : status.events) events.push_back(to_json_object(event));
  return {{"task", status.task},
          {"state", status.state},
          {"lag_seconds", json::value_from(status.lag_seconds)},
          {"position", json::value_from(status.position)},
          {"altered_values", status.altered_values},
          {"drift", status.drift},
          {"backlog_bytes", status.backlog_bytes},
          {"error", json::value_from(status.error)},
          {"objects", objects},
          {"events", events}};
}

json::object to_json_object(const state::modification& modification) {
  return {{"id", modification.id},
          {"type", get_modification_type(modification)},
          {"objects", json::value_from(list_modified_objects(modification))},
          {"status", state::to_text(modification.status)},
          {"time", format_time(modification.created_unix_seconds)},
          {"updated", format_time(modification.updated_unix_seconds)},
          {"reason", modification.reason.empty() ? json::value() : json::value(modification.reason)}};
}

std::string format_json(const check_report& report) { return serialize_json(to_json_object(report)); }

std::string format_json(const task_plan& plan) {
  json::object document{{"final", json::array()},
                        {"new", json::array()},
                        {"changed", json::array()},
                        {"removed", json::array()},
                        {"warnings", json::value_from(plan.preview.warnings)},
                        {"restored_columns", json::array()},
                        {"protected_tables", json::array()}};
  const auto append = [&](std::string_view key, const json::value& item) {
    document.at(key).as_array().push_back(item);
  };
  for (const planned_object& object : plan.preview.objects) {
    const json::object item = to_json_object(object);
    append(object.change == object_change::removed ? "removed" : "final", item);
    if (object.change == object_change::added) append("new", item);
    if (object.change == object_change::changed) append("changed", item);
  }
  for (const auto& [source_table, column] : plan.risks.restored_columns)
    append("restored_columns", json::object{{"source", source_table}, {"column", column}});
  for (const auto& [database, table] : plan.risks.overwritten_tables) {
    append("protected_tables", json::object{{"target", database + '.' + table.name.to_text()},
                                            {"task", table.task},
                                            {"is_cut_over", table.is_cut_over}});
  }
  return serialize_json(document);
}

std::string format_json(const task_status& status) { return serialize_json(to_json_object(status)); }

std::string format_json(const std::vector<task_status>& tasks) {
  json::array document;
  for (const task_status& status : tasks) {
    document.push_back(json::object{{"task", status.task},
                                    {"state", status.state},
                                    {"lag_seconds", json::value_from(status.lag_seconds)},
                                    {"tables", status.objects.size()},
                                    {"live_tables", status.count_objects("live")},
                                    {"blocked_tables", status.blocked_table_count},
                                    {"error", json::value_from(status.error)}});
  }
  return serialize_json(document);
}

std::string format_json(const verify_result& result) { return serialize_json(to_json_object(result.report)); }

std::string format_json(const completion_report& report) {
  json::object document = to_json_object(report.status);
  document["seconds"] = report.elapsed_seconds;
  document["not_carried_over"] = json::value_from(report.finalization.not_migrated);
  document["not_valid"] = json::value_from(report.finalization.not_valid);
  return serialize_json(document);
}

std::string format_json(const modification_list& history) {
  json::array document;
  for (const state::modification& modification : history) document.push_back(to_json_object(modification));
  return serialize_json(document);
}

std::string format_json(const state::modification& modification) {
  json::object document = to_json_object(modification);
  document["old"] = format_settings(modification.before, modification.tuning_before);
  document["new"] = format_settings(modification.after, modification.tuning_after);
  return serialize_json(document);
}

}  // namespace penstock
