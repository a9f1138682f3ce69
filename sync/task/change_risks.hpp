#pragma once

#include "connectors/state/protected_tables.hpp"
#include "sync/precheck/preview.hpp"

// The effects of a task file that require explicit confirmation (--yes).
namespace penstock {

// The command changed nothing, and can be repeated with confirmation.
struct confirmation_required_error : precondition_error {
  using precondition_error::precondition_error;
};

// A column that the stored task drops, and that the task file would copy.
struct restored_column {
  std::string source_table;
  std::string column;
};

struct overwritten_table {
  std::string database;
  state::protected_table table;
};

struct change_risks {
  std::vector<restored_column> restored_columns;
  std::vector<overwritten_table> overwritten_tables;

  // One sentence for each column and table.
  [[nodiscard]] std::vector<std::string> list_messages() const;

  // Throws confirmation_required_error unless both lists are empty.
  void require_none() const;
};

// Compares `preview` with the stored task and the protected tables. Read-only.
change_risks find_change_risks(task_connections& connections, const task_preview& preview);

// Throws confirmation_required_error if `preview` deletes rows or columns from the target.
void require_no_deletions(const task_preview& preview);

// Removes the protection of the tables that the task starts to write under `preview`.
void unprotect_adopted_tables(task_connections& connections, const task_preview& preview);

// Joins the first few `messages`, and counts the rest.
std::string summarize_messages(const std::vector<std::string>& messages);

}  // namespace penstock
