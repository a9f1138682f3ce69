#pragma once

#include "schema/catalog/table_planner.hpp"
#include "schema/reach/references.hpp"

// An archive is a table with deletes disabled that has been streaming. A reload cannot restore the rows that the source
// has deleted, so an archive takes its schema changes at once, and its row changes before and during the reload. What
// it still cannot take is recorded in its archive_gap, which the merge either resolves or reports.
namespace penstock {

bool is_archive(const catalog_editor& editor, const source_table_entry& entry);

// Alters the target table of a pending archive to its current definition. Returns false if its load must do that.
bool align_archive_schema(table_planner& tables, object_id id);
// Call at the end of each edit. Moves pending archives to reload_pending where possible. Returns whether any moved.
bool keep_archives_streaming(table_planner& tables);

struct archive_write {
  write_kinds kinds;
  bool is_applied = false;                 // the target table takes it
  bool has_deleted_rows = false;           // the binlog holds every column of the rows that it deletes
  std::set<std::string> assigned_columns;  // of a write that is not applied; in lower case, or "*"
};

// The gap of an archive after `write`.
archive_gap get_next_gap(const catalog_editor& editor, const source_table_entry& entry, const archive_write& write);
// Lets the next merge proceed although its result may not be exact.
void accept_archive_gap(catalog_editor& editor, object_id id);

}  // namespace penstock
