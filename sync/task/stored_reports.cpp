#include "sync/task/stored_reports.hpp"

#include <array>

#include <boost/json.hpp>

#include "schema/values/charset.hpp"

namespace penstock {
namespace {

namespace json = boost::json;

// The notes of a verification without this key were stored by format 1, and may quote values.
constexpr const char* redacted_key = "is_redacted";

json::object to_json_object(const comparison& object) {
  static constexpr std::array result_names{"equal", "different", "not_comparable"};
  static constexpr std::array mismatch_names{"missing", "extra", "different"};
  json::array samples;
  for (const auto& [mismatch, key, columns] : object.samples) {
    samples.push_back(json::object{{"fault", mismatch_names.at(std::to_underlying(mismatch))},
                                   {"key", key},
                                   {"columns", json::value_from(columns)}});
  }
  return {{"source", object.source},
          {"sources", json::value_from(object.sources)},
          {"target", object.target},
          {"is_view", object.is_view},
          {"result", result_names.at(std::to_underlying(object.result))},
          {"equal", object.equal},
          {"missing", object.missing},
          {"extra", object.extra},
          {"different", object.different},
          {"changing", object.changing},
          {"note", object.note},
          {"samples", samples}};
}

}  // namespace

json::object to_json_object(const check_report& report) {
  static constexpr std::array status_names{"pass", "warn", "fail"};
  json::array items;
  for (const check_result& item : report.items) {
    items.push_back(json::object{
        {"item", item.item}, {"result", status_names.at(std::to_underlying(item.result))}, {"message", item.message}});
  }
  return {{"passed", !report.has_failed()}, {"items", items}};
}

json::object to_json_object(const verification& report) {
  json::array objects;
  for (const comparison& object : report.objects) objects.push_back(to_json_object(object));
  return {{"equal", report.equal}, {"objects", objects}, {"repaired", json::value_from(report.repaired)}};
}

void save_precheck_report(state::task_store& store, const check_report& report) {
  store.save_report("precheck", charset().convert(json::serialize(to_json_object(report))));
}

void save_verification_report(state::task_store& store, verification report) {
  for (comparison& object : report.objects) {
    object.samples.clear();
    if (object.note_has_row_data) object.note = "a query failed; verify prints the server's error";
  }
  json::object body = to_json_object(report);
  body[redacted_key] = true;
  store.save_report("verification", charset().convert(json::serialize(body)));
}

std::optional<state::stored_report> read_report(state::task_store& store, report_kind kind) {
  if (kind == report_kind::precheck) return store.read_report("precheck");
  auto report = store.read_report("verification");
  if (!report) return std::nullopt;
  json::object body = json::parse(report->body).as_object();
  if (body.erase(redacted_key) == 0) {
    for (json::value& object : body.at("objects").as_array()) object.at("note") = "";
  }
  report->body = json::serialize(body);
  return report;
}

}  // namespace penstock
