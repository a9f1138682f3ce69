#include "runner/cli/commands.hpp"
#include "runner/cli/confirmation.hpp"
#include "runner/cli/stop_signals.hpp"
#include "runner/http/console.hpp"
#include "runner/output/progress.hpp"
#include "runner/output/reports.hpp"

namespace penstock {
namespace {

// Calls `run(service, request)` with the console and the progress display active, and prints any report it returns.
template <class function>
exit_status run_as_runner(const invocation& call, const function& run) {
  const task_file file = load_task(call.task);
  const std::stop_source stop;
  stop_on_signals(stop);
  task_service service(file.spec, stop.get_token());
  const run_request request{.has_task_file = call.task.size() == 1,
                            .is_confirmed = call.has("yes"),
                            .stops_when_caught_up = call.has("until-caught-up")};
  std::optional<completion_report> report;
  try {
    const console http_console(file, service.get_metrics());
    const progress_display progress(service.get_metrics());
    report = std::invoke(run, service, request);
  } catch (const precondition_error& error) {
    if (request.has_task_file || error.info.code != error_code::needs_task_file) throw;
    throw precondition_error(fmt::format("{}\nTo get a task file: penstock init '{}' '{}' > task.yaml", error.what(),
                                         mysql::redact_password(call.task[0]), mysql::redact_password(call.task[1])));
  }
  if (report) print_report(*report, call.has("json"));
  return exit_status::done;
}

}  // namespace

exit_status run_migrate(const invocation& call) { return run_as_runner(call, &task_service::migrate_task); }

exit_status run_sync(const invocation& call) { return run_as_runner(call, &task_service::sync_task); }

exit_status run_cutover(const invocation& call) {
  const task_spec spec = load_task(call.task).spec;
  const std::stop_source stop;
  task_service service(spec, stop.get_token());
  const cutover_request request{.consent = get_confirmation(call), .is_forced = call.has("force"), .on_confirmed = [&] {
                                  stop_on_signals(stop);
                                }};
  print_report(service.cut_over_task(request), call.has("json"));
  return exit_status::done;
}

}  // namespace penstock
