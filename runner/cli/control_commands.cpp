#include <spdlog/spdlog.h>

#include "connectors/state/stored_format.hpp"
#include "runner/cli/commands.hpp"
#include "runner/cli/confirmation.hpp"
#include "runner/config/task_file.hpp"
#include "runner/output/reports.hpp"

namespace penstock {
namespace {

std::string_view describe_effective_time(effective_time time) {
  if (time == effective_time::after_resume) return "Loads start when the task is resumed.";
  return time == effective_time::immediately ? "penstock wait returns when it is done."
                                             : "No runner is active, so it takes effect at the next sync.";
}

std::string describe_apply_result(const apply_result& result) {
  if (!result.has_changes) return "The stored task matches the file; nothing to apply.";
  if (!result.modification) return "The task is stored; sync starts it.";
  return fmt::format("Modification {} is {}. {}", result.modification->id, state::to_text(result.modification->status),
                     result.modification->is_in_progress() ? describe_effective_time(result.takes_effect) : "");
}

std::optional<modification_action> parse_modification_action(const invocation& call) {
  std::optional<modification_action> result;
  for (const auto& [option, action] : {std::pair{"cancel", modification_action::cancel},
                                       {"stop", modification_action::stop},
                                       {"retry", modification_action::retry}}) {
    if (!call.has(option)) continue;
    if (result) throw usage_error("pass only one of --cancel, --stop and --retry");
    result = action;
  }
  return result;
}

}  // namespace

exit_status run_apply(const invocation& call) {
  task_service service(load_task(call.task).spec);
  std::FILE* text_stream = call.has("json") ? stderr : stdout;
  const auto print_plan = [&](const task_plan& plan) {
    for (const std::string& warning : plan.preview.warnings) spdlog::warn("{}", warning);
    fmt::print(text_stream, "{}\n", format_changes(plan));
  };
  const apply_result result = service.apply_settings({.consent = get_confirmation(call), .on_plan = print_plan});
  fmt::print(text_stream, "{}\n", describe_apply_result(result));
  if (call.has("json")) fmt::print("{}\n", result.modification ? format_json(*result.modification) : "null");
  return exit_status::done;
}

exit_status run_history(const invocation& call) {
  const auto id = call.operands.empty() ? std::nullopt : parse_number<std::uint64_t>(call.operands[0]);
  if (!call.operands.empty() && !id) throw usage_error("ID must be a number; history lists the modifications");
  const auto action = parse_modification_action(call);
  task_service service(load_task(call.task).spec);
  if (action) {
    print_report(modification_list{service.control_modification({id, *action})}, call.has("json"));
  } else if (id) {
    print_report(service.get_modification(*id), call.has("json"));
  } else {
    print_report(service.list_modifications(), call.has("json"));
  }
  return exit_status::done;
}

exit_status run_pause(const invocation& call) {
  task_service service(load_task(call.task).spec);
  service.pause_task();
  fmt::print("Task {} is paused; the source must retain its binlog until it is resumed.\n", service.get_task_name());
  return exit_status::done;
}

exit_status run_resume(const invocation& call) {
  task_service service(load_task(call.task).spec);
  const bool needs_runner = service.resume_task() == effective_time::at_next_run;
  fmt::print("Task {} is resumed{}.\n", service.get_task_name(),
             needs_runner ? ", but no runner is active; start one with sync" : "");
  return exit_status::done;
}

exit_status run_reload(const invocation& call) {
  const reload_result result = task_service(load_task(call.task).spec).reload_tables(call.operands);
  fmt::print("{} will be reloaded. {}\n", format_quantity(result.tables.size(), "table"),
             describe_effective_time(result.takes_effect));
  return exit_status::done;
}

exit_status run_reset(const invocation& call) {
  task_service service(load_task(call.task).spec);
  const reset_result result = service.reset_task({get_confirmation(call), call.has("drop")});
  if (!result.was_stored) {
    fmt::print("The target has no task named {}; nothing to reset.\n", service.get_task_name());
    return exit_status::done;
  }
  fmt::print(
      "Task {} is reset; {}.\n", service.get_task_name(),
      call.has("drop") ? format_quantity(result.dropped_table_count, "table") + " dropped" : "its tables are kept");
  return exit_status::done;
}

}  // namespace penstock
