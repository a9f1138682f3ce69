#pragma once

#include <set>
#include <vector>

#include "schema/catalog/catalog_editor.hpp"

// A deferral isolates tables whose DDL is slow or waits for a lock, or whose rows or DDL the target rejects. Their
// operations and row changes go, in order, to a backlog that a worker replays, while all other tables stream. The
// catalog is not deferred: planners see these tables as they will be once the backlog is empty.
namespace penstock {

// Operations that must run in order, because they use the same relation names.
struct operation_group {
  std::set<target_name> names;
  std::vector<target_operation> operations;
};

// The groups are independent of each other. `operations` must not contain create_schema.
std::vector<operation_group> group_operations(std::vector<target_operation> operations);

// The deferral that holds a relation name, or null.
const deferral* find_deferral(const pipeline_record& record, const target_name& name);

// Merges the deferrals that hold any of `names`, and adds `names` to the result. Returns none if there is no such one.
load_id extend_deferral(catalog_editor& editor, const std::set<target_name>& names);

// Defers the source tables of each deferral's names, and the tables that their cascades reach.
void reconcile_deferrals(catalog_editor& editor);

// Its tables stream again.
void end_deferral(catalog_editor& editor, load_id load);

// The entries that the deferral's row changes are encoded for from now on.
deferred_edit snapshot_deferral(const catalog_editor& editor, const deferral& deferred);
// Replaces the entries of `snapshot` that `newer` covers.
void merge_snapshot(deferred_edit& snapshot, deferred_edit newer);

}  // namespace penstock
