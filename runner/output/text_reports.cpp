#include "connectors/state/stored_format.hpp"
#include "runner/config/task_text.hpp"
#include "runner/output/reports.hpp"
#include "runner/output/terminal.hpp"

namespace penstock {
namespace {

constexpr std::size_t max_listed_objects = 4;

std::string format_section(std::string_view heading, const std::string& body) {
  return body.empty() ? "" : fmt::format("\n{}\n{}", colorize_text(heading, text_color::heading), body);
}

std::string format_bullets(const std::vector<std::string>& items) {
  return join(items, "", [](const std::string& item) {
    return "  - " + join(split(item, '\n'), "\n    ", make_printable) + '\n';
  });
}

std::string format_substituted_values(const task_status& status) {
  if (status.altered_values == 0) return "";
  return fmt::format("Substituted: {}, listed in _penstock.altered_values.\n",
                     format_quantity(status.altered_values, "value"));
}

std::string format_risks(const change_risks& risks) {
  return format_section("Needs --yes", format_bullets(risks.list_messages()));
}

std::string indent_lines(const std::string& text) {
  return join(split(trim(text), '\n'), "", [](const std::string& line) { return "  " + make_printable(line) + '\n'; });
}

std::string format_notes(const planned_object& object) {
  std::vector<std::string> notes;
  if (object.is_view) notes.emplace_back("view");
  if (object.is_merged) notes.emplace_back("merged");
  if (object.change == object_change::changed) notes.emplace_back(object.is_loaded ? "will be reloaded" : "changed");
  if (object.change == object_change::removed)
    notes.emplace_back(object.is_view ? "will be dropped" : "its table is kept");
  if (!object.deletes.empty()) notes.push_back("deletes " + object.deletes);
  return join(notes, ", ");
}

template <class predicate>
std::string format_objects_section(std::string_view heading, const task_preview& preview, const predicate& is_listed) {
  text_table table({"SOURCE", "TARGET", ">ROWS", ">SIZE", "NOTES", "FILTER"});
  std::size_t count = 0;
  for (const planned_object& object : preview.objects) {
    if (!is_listed(object.change)) continue;
    const bool has_size = !object.is_view && object.change != object_change::removed;
    table.add({object.source, object.target, has_size ? '~' + format_count(object.rows) : "",
               has_size ? format_bytes(object.bytes) : "", format_notes(object), object.filter},
              object.deletes.empty() ? text_color::plain : text_color::warning);
    ++count;
  }
  return format_section(fmt::format("{} ({})", heading, count), table.to_text());
}

std::string format_samples(const comparison& object) {
  static constexpr std::array mismatch_names{"missing", "extra", "different"};
  return join(object.samples, "", [&](const row_sample& sample) {
    return make_printable(fmt::format("  {} {}: {}{}{}", object.source, sample.key,
                                      mismatch_names.at(std::to_underlying(sample.kind)),
                                      sample.columns.empty() ? "" : " in ", join(sample.columns, ", "))) +
           '\n';
  });
}

}  // namespace

std::string format_text(const check_report& report) {
  static constexpr std::array labels{std::pair{"pass", text_color::success}, std::pair{"warn", text_color::warning},
                                     std::pair{"FAIL", text_color::error}};
  text_table table({"RESULT", "ITEM", "DETAIL"});
  for (const check_result& item : report.items) {
    const auto [label, color] = labels.at(std::to_underlying(item.result));
    table.add({label, item.item, item.message}, color);
  }
  const auto count = [&](check_status result) {
    return static_cast<std::uint64_t>(std::ranges::count(report.items, result, &check_result::result));
  };
  return fmt::format("{}\n{} passed, {}, {} failed.\n", table.to_text(), count(check_status::pass),
                     format_quantity(count(check_status::warn), "warning"), count(check_status::fail));
}

std::string format_changes(const task_plan& plan) {
  const task_preview& preview = plan.preview;
  std::string text;
  for (const auto& [heading, change] : {std::pair{"New", object_change::added},
                                        {"Changed", object_change::changed},
                                        {"Removed", object_change::removed}}) {
    text += format_objects_section(heading, preview, [&](object_change listed) { return listed == change; });
  }
  return (text.empty() ? "No object is new, changed or removed.\n" : text.substr(1)) + format_risks(plan.risks);
}

std::string format_text(const task_plan& plan) {
  const task_preview& preview = plan.preview;
  const std::string final_section =
      format_objects_section("Final", preview, [](object_change change) { return change != object_change::removed; });
  const bool is_all_new =
      !final_section.empty() && std::ranges::all_of(preview.objects, [](const planned_object& object) {
        return object.change == object_change::added;
      });
  return fmt::format("{}\n{}{}", final_section.empty() ? "The task selects nothing.\n" : final_section.substr(1),
                     is_all_new ? fmt::format("New ({}): all of them. Removed (0).\n{}", preview.objects.size(),
                                              format_risks(plan.risks))
                                : format_changes(plan),
                     format_section("Warnings", format_bullets(preview.warnings)));
}

std::string format_text(const task_status& status) {
  const text_color abnormal_color = status.state == "failed" ? text_color::error : text_color::warning;
  std::string text = fmt::format(
      "Task {} is {}", make_printable(status.task),
      colorize_text(status.state, is_one_of(status.state, "running completed") ? text_color::success : abnormal_color));
  if (status.position) text += ", at " + *status.position;
  if (status.lag_seconds) text += ", with a lag of " + format_duration(*status.lag_seconds);
  text += ".\n";
  if (status.error)
    text += fmt::format("{} {}\n", colorize_text("Last error:", text_color::error), make_printable(*status.error));
  if (status.drift > 0)
    text += fmt::format("Drift: {} on the target had been changed by other clients.\n",
                        format_quantity(status.drift, "row"));
  text += format_substituted_values(status);
  if (status.backlog_bytes > 0)
    text += fmt::format("Backlog: {} of changes are queued for tables that are loading or blocked.\n",
                        format_bytes(status.backlog_bytes));
  text_table table({"STATE", "SOURCE", "TARGET", ">ROWS COPIED", ">DONE", ">LOADS", ">LAG", "FILTER"});
  std::set<std::string> table_errors;
  for (const object_report& object : status.objects) {
    const std::string percentage =
        object.state == "copying"
            ? fmt::format("{}%", std::min<std::uint64_t>(
                                     100 * object.rows_copied / std::max<std::uint64_t>(object.rows_expected, 1), 99))
            : "";
    table.add(
        {object.state, object.source, object.target, format_count(object.rows_copied), percentage,
         std::to_string(object.loads), object.lag_seconds ? format_duration(*object.lag_seconds) : "", object.filter},
        object.state == "live" ? text_color::success : text_color::warning);
    if (object.error) table_errors.insert(*object.error);
  }
  for (const std::string& error : table_errors)
    text += fmt::format("{} {}\n", colorize_text("Blocked:", text_color::error), make_printable(error));
  if (!status.objects.empty()) text += '\n' + table.to_text();
  text_table events({"TIME", "EVENT", "DETAILS"});
  for (const state::task_event& event : status.events)
    events.add({format_time(event.unix_microseconds / std::micro::den), event.kind, event.text},
               event.kind == "error" ? text_color::error : text_color::plain);
  return text + (status.events.empty() ? "" : '\n' + events.to_text());
}

std::string format_text(const std::vector<task_status>& tasks) {
  if (tasks.empty()) return "The target has no tasks.\n";
  text_table table({"TASK", "STATE", ">LAG", ">TABLES", ">LIVE", ">BLOCKED", "ERROR"});
  for (const task_status& status : tasks) {
    table.add({status.task, status.state, status.lag_seconds ? format_duration(*status.lag_seconds) : "",
               format_count(status.objects.size()), format_count(status.count_objects("live")),
               format_count(status.blocked_table_count), status.error.value_or("")});
  }
  return table.to_text();
}

std::string format_text(const verify_result& result) {
  const verification& report = result.report;
  static constexpr std::array labels{std::pair{"equal", text_color::success}, std::pair{"DIFFERENT", text_color::error},
                                     std::pair{"not comparable", text_color::warning}};
  text_table table({"RESULT", "SOURCE", "TARGET", ">EQUAL", ">MISSING", ">EXTRA", ">DIFFERENT", ">CHANGING", "NOTE"});
  std::uint64_t rows = 0;
  for (const comparison& object : report.objects) {
    const auto [label, color] = labels.at(std::to_underlying(object.result));
    table.add(
        {label,
         object.source + (object.sources.size() > 1 ? fmt::format(" and {} more", object.sources.size() - 1) : ""),
         object.target, format_count(object.equal), format_count(object.missing), format_count(object.extra),
         format_count(object.different), object.changing > 0 ? format_count(object.changing) : "", object.note},
        color);
    rows += object.is_view ? 0 : object.equal;
  }
  const std::string repaired =
      report.repaired.empty() ? "" : fmt::format("Repaired {}.\n", make_printable(join(report.repaired, ", ")));
  const std::string difference_summary =
      result.is_cut_over
          ? "The source and the target differ. The task was cut over, so the application's writes count as differences."
          : "The source and the target differ; verify --repair reloads the differing tables.";
  return fmt::format(
      "{}{}\n{}{}\n", table.to_text(), format_section("Samples", join(report.objects, "", format_samples)), repaired,
      report.equal ? fmt::format("No difference in {}.", format_quantity(rows, "row")) : difference_summary);
}

std::string format_text(const completion_report& report) {
  std::uint64_t rows = 0;
  for (const object_report& object : report.status.objects) rows += object.rows_copied;
  std::string text = fmt::format("Task {} is completed: {}, {} copied, in {}.\n", make_printable(report.status.task),
                                 format_quantity(report.status.objects.size(), "table"), format_quantity(rows, "row"),
                                 format_duration(report.elapsed_seconds));
  if (report.status.position)
    text += fmt::format("The target corresponds to binlog position {}.\n", *report.status.position);
  text += format_substituted_values(report.status);
  return text + format_section("Constraints that remain NOT VALID", format_bullets(report.finalization.not_valid)) +
         format_section("Not migrated", format_bullets(report.finalization.not_migrated));
}

std::string get_modification_type(const state::modification& modification) {
  std::vector<std::string> types;
  if (!modification.added.empty()) types.emplace_back("add");
  if (!modification.changed.empty()) types.emplace_back("change");
  if (!modification.removed.empty()) types.emplace_back("remove");
  return types.empty() ? "settings" : join(types, ", ");
}

std::vector<std::string> list_modified_objects(const state::modification& modification) {
  std::vector<std::string> objects = modification.added;
  for (const auto* names : {&modification.changed, &modification.removed})
    objects.insert(objects.end(), names->begin(), names->end());
  return objects;
}

std::string format_text(const modification_list& history) {
  text_table table({">ID", "TYPE", "OBJECTS", "STATUS", "TIME", "REASON"});
  for (const state::modification& modification : history) {
    const std::vector<std::string> objects = list_modified_objects(modification);
    const std::string remainder =
        objects.size() > max_listed_objects ? fmt::format(" and {} more", objects.size() - max_listed_objects) : "";
    table.add({std::to_string(modification.id), get_modification_type(modification),
               join(objects | std::views::take(max_listed_objects), ", ") + remainder,
               state::to_text(modification.status), format_time(modification.created_unix_seconds),
               modification.reason});
  }
  return history.empty() ? "The task has not been modified.\n" : table.to_text();
}

std::string format_text(const state::modification& modification) {
  return format_text(modification_list{modification}) +
         format_section("Old settings",
                        indent_lines(format_settings(modification.before, modification.tuning_before))) +
         format_section("New settings", indent_lines(format_settings(modification.after, modification.tuning_after)));
}

}  // namespace penstock
