#include "sync/task/task_lifecycle.hpp"

#include <fmt/format.h>

#include "schema/values/charset.hpp"

namespace penstock::lifecycle {
namespace {

using state::task_outcome;
using state::task_record;

// Error text may quote bytes that are not UTF-8, and the record is stored as text.
void set_error(task_record& record, const error_info& error) {
  record.error = charset().convert(error.to_text());
  record.redacted_error = charset().convert(error.to_redacted_text());
}

}  // namespace

bool has_ended(const task_record& record) {
  return record.outcome == task_outcome::finalizing || record.outcome == task_outcome::completed;
}

bool is_cut_over(const task_record& record) { return has_ended(record) && record.cutover_requested; }

void require_open(const task_record& record, const std::string& task_name) {
  if (record.outcome == task_outcome::completed) {
    throw precondition_error({.message = fmt::format("task {} is completed", task_name),
                              .hint = "to delete its state, run reset (with --drop, that also drops its tables)"});
  }
  if (record.outcome == task_outcome::finalizing) {
    throw precondition_error(
        {.message = fmt::format("task {} is in finalization", task_name),
         .hint = fmt::format("if that was interrupted, run {} again", is_cut_over(record) ? "cutover" : "migrate")});
  }
}

void require_not_paused(const task_record& record) {
  if (record.paused) throw precondition_error({.message = "the task is paused", .hint = "run resume first"});
}

void require_not_cut_over(const task_record& record) {
  if (!is_cut_over(record)) return;
  throw precondition_error({.message = "the task was cut over, so a reload would overwrite the application's writes",
                            .hint = "correct the differing rows with SQL on the target"});
}

void set_paused(task_record& record, const std::string& task_name, bool is_paused) {
  require_open(record, task_name);
  if (record.paused != is_paused) record.runner_paused = false;
  record.paused = is_paused;
}

void acknowledge_pause(task_record& record) { record.runner_paused = record.paused; }

void request_cutover(task_record& record) {
  if (!has_ended(record)) record.cutover_requested = true;
}

void begin_run(task_record& record, bool is_cutover) {
  if (has_ended(record)) return;
  if (record.outcome == task_outcome::failed) set_error(record, {});
  record.outcome = task_outcome::open;
  record.cutover_requested = is_cutover;
}

void record_start(task_record& record, bool is_started_paused) {
  set_error(record, {});
  record.runner_paused = is_started_paused && record.paused;
}

void record_retry(task_record& record, const error_info& error) {
  if (record.outcome == task_outcome::open) set_error(record, error);
}

void record_failure(task_record& record, const error_info& error) {
  if (record.outcome == task_outcome::open) record.outcome = task_outcome::failed;
  set_error(record, error);
}

void begin_finalization(task_record& record, bool is_cutover) {
  record.outcome = task_outcome::finalizing;
  record.cutover_requested = is_cutover;
}

void complete(task_record& record) { record.outcome = task_outcome::completed; }

void reopen(task_record& record) {
  require_not_cut_over(record);
  record.outcome = task_outcome::open;
  record.has_protected_tables = false;
  record.lost_position = true;
  record.reloads = {{++record.last_reload, {"*.*"}}};
}

}  // namespace penstock::lifecycle
