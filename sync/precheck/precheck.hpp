#pragma once

#include "sync/precheck/check_report.hpp"
#include "sync/precheck/preview.hpp"

namespace penstock {

struct precheck_scope {
  bool needs_binlog = false;  // if false, the binlog is used only if it is available
  bool checks_tables = true;  // false for a task that resumes with unchanged settings
};

struct precheck_result {
  check_report report;
  bool follows_binlog = false;
  std::optional<task_preview> preview;
  error_code failure_code = error_code::unspecified;  // of the error that ended the preview

  // Throws precondition_error that lists every failed item.
  void require_pass() const;
};

// Writes to neither server. Throws usage_error for rules that do not match the source; connection errors propagate.
precheck_result run_precheck(task_connections& connections, precheck_scope scope);

}  // namespace penstock
